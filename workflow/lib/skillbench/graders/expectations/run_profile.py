"""The expected output of a task with expectations, and its rehearsals' scripted solutions."""

from dataclasses import dataclass
from random import Random

from skillbench.agents.rehearsal_steps import WriteStep
from skillbench.graders.base import (
    Json,
    RehearsalSolution,
    RunProfile,
    Submission,
    check_any_output,
)
from skillbench.tasks.task import Task

# The rehearsal's scripted judge passes a run whose final message contains this sentence.
SOUND_REHEARSAL_MESSAGE = "It stands in for an answer that meets every expectation."


@dataclass
class ExpectationsRunProfile(RunProfile):
    """The `RunProfile` of a task that any file or message may satisfy."""

    task: Task
    script_name: str | None = None

    def check_deliverables(self, submission: Submission, measurement: Json) -> dict[str, str]:
        """Return a failure message by gate check name, "" if the run changed a file or replied."""
        return check_any_output(submission)

    def create_rehearsal_solution(self, rng: Random, *, is_sound: bool) -> RehearsalSolution:
        """Return a placeholder answer, with a message that tells the scripted judge `is_sound`."""
        step = WriteStep("answer.md", "A placeholder from a rehearsal, not written by Claude.\n")
        message = SOUND_REHEARSAL_MESSAGE if is_sound else "It stands in for a poor one."
        return RehearsalSolution(is_sound, [step], message)
