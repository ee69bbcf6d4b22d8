"""Time a trial of each task's solution here and in Harbor, and compare their rewards.

    PYTHONPATH=tests .venv/bin/python -m benchmark.harbor [--cache-dir DIRECTORY] TASK ...

It needs `harbor`, Podman and a Compose front end on PATH. Run it on an idle machine. A trial is
the solution and then the tests, on an image that is already built. Neither program's start-up is
counted, nor the removal of Harbor's container.
"""

import argparse
import json
import os
import statistics
import subprocess
import time
from datetime import datetime

from skillbench.graders.base import GradingEnvironment, Submission
from skillbench.graders.command.execution import TaskExecutor
from skillbench.graders.registry import create_grader
from skillbench.runner.images import build_images
from skillbench.sandbox.python import PythonEnvironment
from skillbench.sandbox.registry import create_sandbox
from skillbench.sandbox.scratch import open_scratch_directory
from support.plans import create_test_plan


def run_own_trial(task, environment, *, runs_solution):
    """Return the seconds and the reward of one trial, with the state stored and restored."""
    start_time = time.perf_counter()
    with open_scratch_directory() as directory:
        if runs_solution:
            TaskExecutor(task, {}, environment).run_solution(directory)
        submission = Submission(
            directory, [], snapshot_directory=directory if runs_solution else None
        )
        reward = create_grader(task).measure(submission, {}, environment).values["reward"]
    return time.perf_counter() - start_time, reward


def run_harbor_trials(task, agent, trial_count):
    """Return the seconds and the reward of each of `trial_count` trials of `agent` in Harbor."""
    with open_scratch_directory() as directory:
        options = ["-a", agent, "-e", "podman", "-n", "1", "-k", str(trial_count), "-o", directory]
        subprocess.run(
            # Otherwise Harbor deletes the image after each trial, and builds it again.
            ["harbor", "run", "-p", task.directory, "--no-delete", *options],
            env=os.environ | {"HARBOR_TELEMETRY": "0"},
            capture_output=True,
            check=True,
        )
        results = [json.loads(path.read_text()) for path in directory.glob("*/*/result.json")]
    trials = []
    for result in results:
        start_time = datetime.fromisoformat(result["started_at"])
        # Not the trial's own end, which includes ten seconds' wait for the container to stop.
        end_time = datetime.fromisoformat((result["verifier"] or result)["finished_at"])
        rewards = (result["verifier_result"] or {}).get("rewards") or {}
        trials.append(((end_time - start_time).total_seconds(), rewards.get("reward")))
    return trials


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="+")
    parser.add_argument("--cache-dir", default=".cache")
    parser.add_argument("--trials", type=int, default=3)
    options = parser.parse_args()
    plan = create_test_plan({"tasks": options.tasks, "cache_dir": options.cache_dir})
    build_images(plan)
    environment = GradingEnvironment(
        PythonEnvironment.from_current_interpreter(),
        create_sandbox("bubblewrap"),
        True,
        plan.config.cache_dir,
        resources=plan.task_resources,
    )
    print("| Task | skillbench | Harbor | Ratio | Solution's rewards | Untouched rewards |")
    for task in (assignment.task for assignment in plan.tasks.values()):
        create_grader(task).prepare({}, environment)
        # First, so that Harbor's image is built before its timed trials.
        [(_, harbor_untouched)] = run_harbor_trials(task, "nop", 1)
        _, own_untouched = run_own_trial(task, environment, runs_solution=False)
        own = [run_own_trial(task, environment, runs_solution=True) for _ in range(options.trials)]
        harbor = run_harbor_trials(task, "oracle", options.trials)
        own_seconds, harbor_seconds = (
            statistics.median(seconds for seconds, _ in trials) for trials in (own, harbor)
        )
        rewards = [{reward for _, reward in trials} for trials in (own, harbor)]
        print(
            f"| {task.id} | {own_seconds:.1f} s | {harbor_seconds:.1f} s "
            f"| {harbor_seconds / own_seconds:.1f}x | {rewards[0]}, {rewards[1]} "
            f"| {own_untouched}, {harbor_untouched} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
