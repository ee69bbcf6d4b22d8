"""Helpers for the tests of CPU leases and lost time."""

from skillbench.locks import lock_file
from skillbench.runner.machine import create_cpu_lease
from skillbench.sandbox.cpus import get_allowed_cpus
from support.plans import PATHS


def create_busy_command(cpu_seconds):
    """Return a shell command that consumes `cpu_seconds` of CPU time."""
    return f"python -c 'import time\nwhile time.process_time() < {cpu_seconds}: pass'"


def is_first_cpu_free():
    """Return whether no lease of the study in the working directory holds the first allowed CPU."""
    lock_path = create_cpu_lease(PATHS, 1).lock_directory / f"cpu{get_allowed_cpus()[0]}"
    with lock_file(lock_path, wait=False) as is_acquired:
        return is_acquired
