"""Allocate a machine's CPUs among a study's jobs, with file locks that a kill releases."""

import os
import random
import socket
import time
import uuid
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Self

from skillbench.errors import UserError
from skillbench.locks import lock_file

POLL_SECONDS = 0.02


def get_allowed_cpus() -> list[int]:
    """Return the sorted ids of the CPUs that the calling thread may run on."""
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def set_affinity(thread_id: int, cpus: Collection[int]) -> None:
    """Restrict a thread (0 is the caller) and its future children to `cpus`, on Linux only."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(thread_id, cpus)


@contextmanager
def use_affinity(cpus: Collection[int]) -> Iterator[None]:
    """Restrict the calling thread to `cpus` for the `with` block, then restore its affinity."""
    previous_cpus = get_allowed_cpus()
    set_affinity(0, cpus)
    try:
        yield
    finally:
        set_affinity(0, previous_cpus)


@contextmanager
def enqueue_job(queue_directory: Path, rank: int) -> Iterator[Path]:
    """Add a locked entry to a cross-process queue, yield its path, and remove it afterwards.

    Entries are ordered by `rank`, lowest first, and then by arrival. To wait for the preceding
    entries, call `wait_until_queue_head`.
    """
    entry_path = queue_directory / f"{rank:09}-{time.time_ns()}-{uuid.uuid4().hex}"
    with lock_file(entry_path):
        try:
            yield entry_path
        finally:
            entry_path.unlink(missing_ok=True)


def wait_until_queue_head(entry_path: Path) -> None:
    """Block until `entry_path` is first in its queue, deleting the entries of dead jobs."""
    queue_directory = entry_path.parent
    while preceding := [path for path in queue_directory.iterdir() if path.name < entry_path.name]:
        predecessor = max(preceding)
        with lock_file(predecessor):
            predecessor.unlink(missing_ok=True)


class CpuLease:
    """Exclusive use of `cpu_count` CPUs, among the leases on this host that share `lock_root`.

    Entering the `with` block does not acquire them. Leaving it releases them.
    """

    def __init__(self, cpu_count: int, lock_root: Path, core_limit: int = 0) -> None:
        """Create a lease that holds no CPUs yet. Its lock files are under `lock_root`.

        `core_limit` caps the CPUs that all the leases hold together: 0 means no cap, and any other
        value is raised to at least `cpu_count`. Raise `UserError` if this process may use fewer
        than `cpu_count` CPUs.
        """
        self.cpu_count = cpu_count
        self.lock_directory = lock_root / socket.gethostname()
        self._allowed_cpus = get_allowed_cpus()
        if cpu_count > len(self._allowed_cpus):
            raise UserError(
                f"cpus is {cpu_count}, but a job here may use only {len(self._allowed_cpus)}. "
                "Lower cpus."
            )
        self._core_limit = max(core_limit, cpu_count) if core_limit else 0
        self._held_locks = ExitStack()
        self.cpus: list[int] = []
        """The ids of the CPUs that are held now."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def acquire(self, *, has_priority: bool = False) -> list[int]:
        """Block until `cpu_count` CPUs are free, lock them, and return their ids.

        A running job passes `has_priority` to go first, so new jobs start only on spare CPUs.
        """
        rank = 0 if has_priority else 1
        with enqueue_job(self.lock_directory / "line", rank) as entry_path:
            while True:
                wait_until_queue_head(entry_path)
                # Shuffled, so that two studies on one machine do not both choose the first CPU.
                candidates = random.sample(self._allowed_cpus, len(self._allowed_cpus))
                cpus = self._try_lock_slots("cpu", candidates)
                if cpus and (
                    not self._core_limit or self._try_lock_slots("core", range(self._core_limit))
                ):
                    self.cpus = cpus
                    return cpus
                self.release()
                time.sleep(POLL_SECONDS)

    def release(self) -> None:
        """Unlock any CPUs that are held. The lease can be acquired again."""
        self.cpus = []
        self._held_locks.close()

    def _try_lock_slots(self, prefix: str, slot_ids: Iterable[int]) -> list[int]:
        """Lock `cpu_count` of the files named `prefix` plus a slot id, and return their sorted ids.

        Return an empty list if too few are free. Any locks obtained are held until `release`.
        """
        locked_ids = []
        for slot_id in slot_ids:
            lock_path = self.lock_directory / f"{prefix}{slot_id}"
            if self._held_locks.enter_context(lock_file(lock_path, wait=False)):
                locked_ids.append(slot_id)
            if len(locked_ids) == self.cpu_count:
                return sorted(locked_ids)
        return []
