"""Measure the CPU time that a program uses, and the time that it loses to other programs."""

import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

# The weight of earlier samples in the moving ratio of waiting time to running time.
DECAY_FACTOR = 0.5


class _ThreadTimes(NamedTuple):
    """A thread's total time on a CPU, and in the run queue."""

    running_seconds: float = 0
    waiting_seconds: float = 0


class CpuUsage:
    """Running totals of a program's `cpu_seconds`, and of its `lost_seconds` due to contention.

    Time is lost while the program's threads wait to run *and* other programs use its CPUs. The
    first alone would reward a program that oversubscribes its own CPU, and the second alone one
    that sleeps. Only Linux reports the first, so elsewhere no time counts as lost.
    """

    def __init__(self) -> None:
        self.cpu_seconds = 0.0
        self.lost_seconds = 0.0
        self._sample_time = time.monotonic()
        self._idle_seconds = _read_idle_seconds()
        self._thread_times: dict[str, _ThreadTimes] = {}
        self._recent_running_seconds = 0.0
        self._recent_waiting_seconds = 0.0

    def add_sample(self, processes: Iterable[psutil.Process], cpus: Collection[int]) -> None:
        """Add the time that `processes`, which run on `cpus`, used and lost since the last call."""
        total_cpu_seconds, thread_times = _read_process_times(processes)
        now = time.monotonic()
        idle_seconds = _read_idle_seconds()
        used_seconds = max(0, total_cpu_seconds - self.cpu_seconds)
        waiting_seconds = self._update_waiting_estimate(thread_times, used_seconds)
        # The list is shorter than the highest CPU id when some CPUs are offline.
        unused_seconds = sum(
            idle_seconds[cpu] - self._idle_seconds[cpu] for cpu in cpus if cpu < len(idle_seconds)
        )
        contended_seconds = now - self._sample_time - (unused_seconds + used_seconds) / len(cpus)
        # The increment may be negative, so that rounding errors in the kernel's counters cancel.
        self.lost_seconds += max(-waiting_seconds, min(contended_seconds, waiting_seconds))
        self.cpu_seconds += used_seconds
        self._sample_time = now
        self._idle_seconds = idle_seconds

    def _update_waiting_estimate(
        self, thread_times: dict[str, _ThreadTimes], used_seconds: float
    ) -> float:
        """Record `thread_times`, and return the time spent in the run queue since the last sample.

        `used_seconds` is the CPU time of all threads in that interval, including ones that exited.
        """
        running_seconds = 0.0
        waiting_seconds = 0.0
        for thread_id, times in thread_times.items():
            previous = self._thread_times.get(thread_id, _ThreadTimes())
            running_seconds += max(0, times.running_seconds - previous.running_seconds)
            waiting_seconds += max(0, times.waiting_seconds - previous.waiting_seconds)
        self._thread_times = thread_times
        self._recent_running_seconds = DECAY_FACTOR * self._recent_running_seconds + running_seconds
        self._recent_waiting_seconds = DECAY_FACTOR * self._recent_waiting_seconds + waiting_seconds
        if self._recent_running_seconds:
            # Assume that threads which exited since the last sample waited in the same proportion.
            exited_seconds = max(0, used_seconds - running_seconds)
            waiting_seconds += (
                exited_seconds * self._recent_waiting_seconds / self._recent_running_seconds
            )
        return waiting_seconds


def _read_process_times(
    processes: Iterable[psutil.Process],
) -> tuple[float, dict[str, _ThreadTimes]]:
    """Return the total CPU seconds of `processes`, and their scheduler times by thread id."""
    total_cpu_seconds = 0.0
    thread_times = {}
    # Parents first, so that a child which exits meanwhile is not counted twice.
    for process in sorted(processes, key=lambda process: process.pid):
        with suppress(psutil.Error):
            # User and system time, of the process and of the children that it has reaped.
            total_cpu_seconds += sum(process.cpu_times()[:4])
        with suppress(OSError):
            for thread_directory in Path(f"/proc/{process.pid}/task").iterdir():
                running_ns, waiting_ns, _ = (thread_directory / "schedstat").read_bytes().split()
                thread_times[thread_directory.name] = _ThreadTimes(
                    int(running_ns) / 1e9, int(waiting_ns) / 1e9
                )
    return total_cpu_seconds, thread_times


def _read_idle_seconds() -> list[float]:
    """Return each online CPU's idle time since boot, including I/O wait."""
    return [times.idle + getattr(times, "iowait", 0) for times in psutil.cpu_times(percpu=True)]
