"""Helpers for the tests of CPU scheduling, clusters and containers."""

import subprocess
from contextlib import contextmanager

import yaml

from support.fake_api import create_bash_call, create_script
from support.studies import StudyDriver

GREETING_COMMAND = "echo hello > hello.txt"


def create_greeting_study(directory, api, environment_settings, tasks=1, **config):
    """Write a study whose tasks are trivial to solve and to grade, and return its driver."""
    study = StudyDriver.from_config(directory, api, environment_settings, task_count=0, **config)
    names = [f"G{index + 1}" for index in range(tasks)]
    for name in names:
        study.write_file(f"data/tasks/{name}/prompt.md", f"Greet {name} in hello.txt.")
        study.write_file(f"data/tasks/{name}/solution/solve.sh", GREETING_COMMAND)
        study.write_file(f"data/tasks/{name}/tests/test.sh", "grep -q hello hello.txt")
    settings = yaml.safe_load(study.read_file("config.yaml")) | {"tasks": names}
    study.write_file("config.yaml", yaml.safe_dump(settings, sort_keys=False))
    api.agent = create_script(create_bash_call(GREETING_COMMAND))
    return study


@contextmanager
def run_busy_loops(count):
    """Keep `count` CPU-bound processes running during the `with` block."""
    # Each in its own session, as the kernel may share a CPU equally between sessions.
    command = ["sh", "-c", "while kill -0 $PPID; do :; done"]
    processes = [subprocess.Popen(command, start_new_session=True) for _ in range(count)]
    try:
        yield
    finally:
        for process in processes:
            process.kill()
            process.wait()
