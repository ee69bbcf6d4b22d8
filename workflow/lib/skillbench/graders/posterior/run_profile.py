"""The expected output of a PyMC task, and the scripted solutions of its rehearsals."""

import re
from dataclasses import dataclass
from random import Random

from skillbench.agents.rehearsal_steps import CommandStep, RehearsalStep, WriteStep
from skillbench.files import read_text
from skillbench.graders.base import Json, RehearsalSolution, RunProfile, Submission
from skillbench.paths import SHIPPED_DIRECTORY
from skillbench.tasks.task import Task

GENERIC_SCRIPTS_DIRECTORY = SHIPPED_DIRECTORY / "data/rehearsal"
MODULE_DOCSTRING_PATTERN = re.compile(r'\A\s*""".*?"""\s*', re.DOTALL)
FAILED_ATTEMPT_PROBABILITY = 0.25
# First lines that raise before the slow imports, so that the report has errors to count.
FAILING_LINES = ("import pymc3 as pm\n", 'open("data.csv")\n', "print(trace)\n")


@dataclass
class PosteriorRunProfile(RunProfile):
    """The `RunProfile` of a task that asks for `model.py` and `results.nc`."""

    task: Task
    script_name: str | None = "model.py"

    def check_deliverables(self, submission: Submission, measurement: Json) -> dict[str, str]:
        """Return the failure message of each gate check on the two files, empty if it passes."""

        def describe_missing_file(name: str) -> str:
            if name in submission.files:
                return ""
            return submission.not_collected.get(name, f"there is no {name}")

        results_error = describe_missing_file("results.nc")
        if not results_error and not measurement.get("diagnostics"):
            results_error = "results.nc has no readable posterior group"
        return {
            "model_produced": describe_missing_file("model.py"),
            "posterior_saved": results_error,
        }

    def create_rehearsal_solution(self, rng: Random, *, is_sound: bool) -> RehearsalSolution:
        """Return steps that write and run a sound or a flawed `model.py`, with a random seed.

        With `FAILED_ATTEMPT_PROBABILITY`, a version that raises an error is written and run first.
        """
        task = self.task
        if not is_sound:
            paths = sorted(task.directory.glob("flawed/*.py")) or [
                GENERIC_SCRIPTS_DIRECTORY / "flawed.py"
            ]
        elif (task.directory / "rehearsal.py").exists():
            paths = [task.directory / "rehearsal.py"]
        else:
            paths = [task.reference or GENERIC_SCRIPTS_DIRECTORY / "sound.py"]
        # A flawed script's docstring names its flaw, which a real agent's would not.
        code = MODULE_DOCSTRING_PATTERN.sub("", read_text(rng.choice(paths)))
        code = re.sub(r"random_seed=\d+", f"random_seed={rng.randrange(10**6)}", code)
        versions = [f"# Rehearsal: a prepared script, not written by Claude.\n{code}"]
        if rng.random() < FAILED_ATTEMPT_PROBABILITY:
            versions.insert(0, rng.choice(FAILING_LINES) + versions[0])
        steps: list[RehearsalStep] = []
        for content in versions:
            steps += [WriteStep("model.py", content), CommandStep("python model.py")]
        return RehearsalSolution(is_sound, steps)
