"""Run a program in a sandbox, enforce its resource limits, and kill all of its processes."""

import os
import subprocess
import threading
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Literal, Self

import psutil

from skillbench.sandbox.base import SandboxSpec
from skillbench.sandbox.cpus import get_allowed_cpus, set_affinity, use_affinity
from skillbench.sandbox.usage import CpuUsage

type ResourceLimit = Literal["memory", "disk"]

# Limit checks use at most this fraction of a CPU, within the two bounds on their interval.
LIMIT_CHECK_CPU_FRACTION = 0.02
MIN_CHECK_INTERVAL_SECONDS = 0.25
MAX_CHECK_INTERVAL_SECONDS = 3.0
EXIT_POLL_SECONDS = 0.02
KILL_TIMEOUT_SECONDS = 5
# Time lost to other programs extends a timeout, up to this multiple of it.
MAX_TIMEOUT_FACTOR = 10
OUTPUT_TAIL_BYTES = 20_000
# In the scratch directory, the whole output of `run_sandboxed`.
OUTPUT_FILE = "output"


class SandboxedProcess:
    """A running program. Leaving the `with` block kills it and all of its descendants."""

    def __init__(
        self,
        spec: SandboxSpec,
        command: Sequence[str],
        variables: Mapping[str, str],
        *,
        stdin: IO[bytes] | int = subprocess.DEVNULL,
        stdout: IO[bytes] | int,
        stderr: IO[bytes] | int,
    ) -> None:
        """Start `command` under `spec`, with `variables` added to the spec's environment."""
        self.spec = spec
        self.usage = CpuUsage()
        self.exceeded_limit: ResourceLimit | None = None
        """The limit for which a process was most recently killed, if any."""
        self.process_tree: set[psutil.Process] = set()
        """The program's and the sandbox's processes. Each usage sample replaces the set."""
        self._cpus = spec.cpus or get_allowed_cpus()
        self._program_process: psutil.Process | None = None
        self._sampling_lock = threading.Lock()
        self._next_check_time = time.monotonic() + MIN_CHECK_INTERVAL_SECONDS
        all_variables = {**spec.get_variables(), **variables}
        with (
            spec.sandbox.wrap_command(spec, command, all_variables) as wrapped_command,
            use_affinity(self._cpus),
        ):
            self._root_process = psutil.Popen(
                wrapped_command.arguments,
                env=wrapped_command.variables,
                cwd=spec.workspace,
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                pass_fds=wrapped_command.descriptors,
                start_new_session=True,
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def wait(self, timeout_seconds: float) -> int | None:
        """Wait for the program to exit, enforcing the memory and disk limits meanwhile.

        Return its exit code, the negated signal number, or None if it outlasts `timeout_seconds`.
        """
        deadline = time.monotonic() + timeout_seconds
        while (exit_code := self._root_process.poll()) is None and time.monotonic() < deadline:
            if time.monotonic() >= self._next_check_time:
                self._enforce_limits()
            time.sleep(EXIT_POLL_SECONDS)
        return None if exit_code is None else self.spec.sandbox.translate_exit_code(exit_code)

    @property
    def was_killed_externally(self) -> bool:
        """Whether a signal from outside the harness ended the sandbox, which its program cannot."""
        exit_code = self._root_process.poll()
        is_signal = exit_code is not None and exit_code < 0
        return is_signal and self.spec.sandbox.provides_isolation and not self.exceeded_limit

    def find_program_process(self) -> psutil.Process | None:
        """Return the program's process rather than the sandbox's, or None if it is not found."""
        if self._program_process is None:
            with suppress(psutil.Error, ValueError):
                self._program_process = self.spec.sandbox.find_program_process(self._root_process)
        return self._program_process

    def get_descendants(self) -> set[psutil.Process]:
        """Return the program's descendants that were alive at the last usage sample."""
        with suppress(psutil.Error):
            if program := self.find_program_process():
                return self.process_tree - {self._root_process, program, program.parent()}
        return set()

    def send_signal(self, signal_number: int) -> None:
        """Send a signal to the program's process only, if it is running."""
        with suppress(psutil.Error):
            if program := self.find_program_process():
                program.send_signal(signal_number)

    def move_to_cpus(self, cpus: Collection[int]) -> None:
        """Set the CPU affinity of every thread in the sandbox to `cpus`."""
        self.sample_usage()
        self._cpus = sorted(cpus)
        for process in self.process_tree:
            with suppress(psutil.Error):
                for thread in process.threads():
                    with suppress(ProcessLookupError):
                        set_affinity(thread.id, cpus)

    def sample_usage(self) -> None:
        """Refresh the set of live processes, and add their CPU time to `usage`."""
        with self._sampling_lock:
            processes = {process for process in self.process_tree if process.is_running()}
            with suppress(psutil.Error):
                processes |= {self._root_process, *self._root_process.children(recursive=True)}
            self.process_tree = processes
            self.usage.add_sample(processes, self._cpus)

    def kill(self) -> None:
        """Kill the program and all of its descendants, even detached ones, and reap it."""
        self.sample_usage()
        _kill_processes(self.process_tree)
        self.spec.sandbox.kill_orphans(self.spec.home)
        self._root_process.wait()

    def _enforce_limits(self) -> None:
        """Kill the largest process if over the memory limit, and all if over the disk limit.

        This polls because cgroups need root, and rlimits break JIT compilers.
        """
        start_cpu_time = time.thread_time()
        memory_limit_bytes = self.spec.memory_mb * 2**20
        self.sample_usage()
        # Resident size is fast to read, but counts a forked sampler's shared pages many times.
        resident_bytes = sum(
            _read_memory_bytes(process, exact=False) for process in self.process_tree
        )
        if resident_bytes > memory_limit_bytes:
            sizes = {
                process: _read_memory_bytes(process, exact=True) for process in self.process_tree
            }
            if sum(sizes.values()) > memory_limit_bytes:
                self.exceeded_limit = "memory"
                _kill_processes({max(sizes, key=sizes.__getitem__)})
        if _measure_disk_bytes(self.spec.scratch) > self.spec.disk_mb * 2**20:
            self.exceeded_limit = "disk"
            _kill_processes(self.process_tree)
        check_seconds = time.thread_time() - start_cpu_time
        interval_seconds = max(check_seconds / LIMIT_CHECK_CPU_FRACTION, MIN_CHECK_INTERVAL_SECONDS)
        self._next_check_time = time.monotonic() + min(interval_seconds, MAX_CHECK_INTERVAL_SECONDS)


def _read_memory_bytes(process: psutil.Process, *, exact: bool) -> int:
    """Return the resident size of `process`, or 0 if it cannot be read.

    With `exact`, return its proportional set size, or its unique set size outside Linux.
    """
    with suppress(psutil.Error):
        if exact:
            memory_info = process.memory_full_info()
            return int(getattr(memory_info, "pss", memory_info.uss))
        return int(process.memory_info().rss)
    return 0


def _measure_disk_bytes(directory: Path) -> int:
    """Return the space allocated to the files under `directory`, at least 4096 bytes for each."""
    total_bytes = 0
    for parent, _, names in os.walk(directory):
        for name in names:
            with suppress(OSError):
                total_bytes += max(os.lstat(f"{parent}/{name}").st_blocks * 512, 4096)
    return total_bytes


def _kill_processes(processes: set[psutil.Process]) -> None:
    """Send SIGKILL to `processes`, and wait up to `KILL_TIMEOUT_SECONDS` for them to exit."""
    for process in processes:
        with suppress(psutil.Error):
            process.kill()
    deadline = time.monotonic() + KILL_TIMEOUT_SECONDS
    for process in processes:
        with suppress(psutil.Error):
            while process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
                time.sleep(0.002)


@dataclass(frozen=True)
class ProcessResult:
    """How a sandboxed program ended, and what it printed."""

    exit_code: int | None
    """None after a timeout, and the negated signal number if a signal ended the program."""
    output: str
    """The last `OUTPUT_TAIL_BYTES` of standard output and standard error, interleaved."""
    exceeded_limit: ResourceLimit | None
    """The limit for which a process was killed, if any."""
    machine_fault: str = ""
    """How the machine, rather than the program, ended it. Empty if it did not."""


def run_sandboxed(
    spec: SandboxSpec,
    command: Sequence[str],
    *,
    timeout_seconds: float,
    variables: Mapping[str, str] | None = None,
) -> ProcessResult:
    """Run `command` under `spec` until it exits or times out, then kill its remaining processes.

    Time lost to CPU contention with other programs extends `timeout_seconds`, up to
    `MAX_TIMEOUT_FACTOR` times its value. `variables` are added to the spec's environment.
    """
    max_lost_seconds = (MAX_TIMEOUT_FACTOR - 1) * timeout_seconds
    # In the scratch directory, so that unbounded output counts against the disk limit.
    with (spec.scratch / OUTPUT_FILE).open("w+b") as output:
        with SandboxedProcess(
            spec, command, variables or {}, stdout=output, stderr=output
        ) as process:
            start_time = time.monotonic()
            remaining_seconds = timeout_seconds
            while (
                exit_code := process.wait(remaining_seconds)
            ) is None and remaining_seconds > MIN_CHECK_INTERVAL_SECONDS:
                process.sample_usage()
                allowed_seconds = timeout_seconds + min(
                    process.usage.lost_seconds, max_lost_seconds
                )
                remaining_seconds = start_time + allowed_seconds - time.monotonic()
            machine_fault = ""
            if process.was_killed_externally:
                machine_fault = "another program killed the sandbox"
            elif exit_code is None and process.usage.lost_seconds > max_lost_seconds:
                machine_fault = "other programs left it no processor time"
        output.seek(max(0, output.seek(0, os.SEEK_END) - OUTPUT_TAIL_BYTES))
        return ProcessResult(
            exit_code, output.read().decode(errors="replace"), process.exceeded_limit, machine_fault
        )
