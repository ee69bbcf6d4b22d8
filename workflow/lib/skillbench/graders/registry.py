"""Select the grader and the run profile for a task.

They are imported on demand, so that a study loads only the graders that it uses.
"""

from collections.abc import Callable

from skillbench.graders.base import Grader, RunProfile
from skillbench.tasks.task import GraderName, Task


def create_grader(task: Task) -> Grader:
    """Return the grader that `task.grader` names, bound to `task`."""
    grader_type, _ = _import_implementation(task.grader)
    return grader_type(task)


def create_run_profile(task: Task) -> RunProfile:
    """Return the run profile that belongs to `task.grader`, bound to `task`."""
    _, profile_type = _import_implementation(task.grader)
    return profile_type(task)


def _import_implementation(
    name: GraderName,
) -> tuple[Callable[[Task], Grader], Callable[[Task], RunProfile]]:
    """Import and return the grader class and the run profile class called `name`."""
    match name:
        case "posterior":
            from skillbench.graders.posterior.grader import PosteriorGrader
            from skillbench.graders.posterior.run_profile import PosteriorRunProfile

            return PosteriorGrader, PosteriorRunProfile
        case "command":
            from skillbench.graders.command.grader import CommandGrader
            from skillbench.graders.command.run_profile import CommandRunProfile

            return CommandGrader, CommandRunProfile
        case "expectations":
            from skillbench.graders.expectations.grader import ExpectationsGrader
            from skillbench.graders.expectations.run_profile import ExpectationsRunProfile

            return ExpectationsGrader, ExpectationsRunProfile
        case "triggers":
            from skillbench.graders.triggers import TriggersGrader, TriggersRunProfile

            return TriggersGrader, TriggersRunProfile
