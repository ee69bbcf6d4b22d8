"""Measure the wall time and memory of commands, and print the results."""

import statistics
import subprocess
import tempfile
import time
from contextlib import suppress

import psutil

MEMORY_POLL_INTERVAL_SECONDS = 0.03


def time_command(*command, repeat_count=1, setup=lambda: None, **options):
    """Run `command` `repeat_count` times, and return its median wall time in seconds.

    `setup` is called, untimed, before each repetition. `options` go to `subprocess.run`.
    """
    durations = []
    for _ in range(repeat_count):
        setup()
        start_time = time.perf_counter()
        result = subprocess.run(command, capture_output=True, check=False, **options)
        durations.append(time.perf_counter() - start_time)
        assert result.returncode == 0, (result.stdout + result.stderr).decode()[-3000:]
    return statistics.median(durations)


def measure_time_and_memory(*command, **options):
    """Run `command`, and return its seconds and the peak resident megabytes of its process tree."""
    start_time = time.perf_counter()
    peak_bytes = 0
    with tempfile.TemporaryFile() as output:
        process = psutil.Popen(command, stdout=output, stderr=output, **options)
        while process.poll() is None:
            with suppress(psutil.Error):
                process_tree = [process, *process.children(recursive=True)]
                resident_bytes = sum(member.memory_info().rss for member in process_tree)
                peak_bytes = max(peak_bytes, resident_bytes)
            time.sleep(MEMORY_POLL_INTERVAL_SECONDS)
        output.seek(0)
        assert process.returncode == 0, output.read().decode()[-3000:]
    return time.perf_counter() - start_time, peak_bytes / 1e6


def print_table_row(label, seconds, baseline_seconds=None, note=""):
    """Print a Markdown row with `seconds` and, if there is a baseline, its time and the speedup."""
    baseline_cells = " | "
    if baseline_seconds:
        baseline_cells = f"{baseline_seconds:.2f} s | {baseline_seconds / seconds:.1f}x"
    print(f"| {label} | {seconds:.2f} s{note} | {baseline_cells} |", flush=True)
