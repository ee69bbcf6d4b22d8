"""The expected output of a task with a test script, and its rehearsals' scripted solutions."""

import base64
import shlex
from dataclasses import dataclass
from random import Random

from skillbench.agents.rehearsal_steps import CommandStep, RehearsalStep, WriteStep
from skillbench.graders.base import (
    Json,
    RehearsalSolution,
    RunProfile,
    Submission,
    check_any_output,
)
from skillbench.graders.command.script_files import (
    list_files,
    list_mount_points,
    read_relocated_file,
)
from skillbench.tasks.task import Task

# Relative to the workspace and outside it, with or without a sandbox.
REHEARSAL_SOLUTION_PATH = "../tmp/solution"
# A Harbor task always has a sandbox, and may have any working directory.
HARBOR_SOLUTION_PATH = "/tmp/solution"


@dataclass
class CommandRunProfile(RunProfile):
    """The `RunProfile` of a task that is graded by its `tests/test.sh`."""

    task: Task
    script_name: str | None = None

    def check_deliverables(self, submission: Submission, measurement: Json) -> dict[str, str]:
        """Return a failure message by gate check name, "" if the run changed a file or replied."""
        return check_any_output(submission)

    def create_rehearsal_solution(self, rng: Random, *, is_sound: bool) -> RehearsalSolution:
        """Return steps that copy the task's `solution/` into the sandbox and run `solve.sh`.

        Return an unsound solution without steps if `is_sound` is false or there is no `solve.sh`.
        """
        solution_script = self.task.solution_script
        if not (is_sound and solution_script.is_file()):
            return RehearsalSolution(False, [], "It left the task undone.")
        environment = self.task.environment
        solution_path = HARBOR_SOLUTION_PATH if environment else REHEARSAL_SOLUTION_PATH
        path_replacements = dict.fromkeys(list_mount_points(solution_script.parent), solution_path)
        variables = environment.solution.variables if environment else {}
        assignments = [f"{name}={value}" for name, value in variables.items()]
        steps: list[RehearsalStep] = []
        for name, path in list_files(solution_script.parent).items():
            content = read_relocated_file(path, path_replacements)
            encoded_content = base64.encodebytes(content).decode()
            steps.append(WriteStep(f".solution/{name}.base64", encoded_content))
        decode_command = 'for f; do base64 -d <"$f" >"${f%.base64}"; rm "$f"; done'
        steps += [
            CommandStep(
                f"find .solution -type f -exec sh -c '{decode_command}' - {{}} +; "
                f"mv .solution {solution_path}"
            ),
            CommandStep(shlex.join(["env", *assignments, "bash", f"{solution_path}/solve.sh"])),
        ]
        return RehearsalSolution(True, steps, "It ran the task's solution.")
