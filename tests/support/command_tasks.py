"""Grade work on a task with tests, as a study does but without an agent."""

from dataclasses import dataclass
from pathlib import Path

from skillbench.files import compute_file_digest
from skillbench.graders.base import GradingEnvironment, Submission
from skillbench.graders.registry import create_grader
from skillbench.sandbox.base import SandboxSpec
from skillbench.sandbox.process import run_sandboxed
from skillbench.sandbox.scratch import open_scratch_directory
from skillbench.sandbox.snapshot import save_snapshot
from skillbench.tasks.inputs import create_base_workspace
from skillbench.tasks.sandboxing import apply_task_environment
from skillbench.tasks.task import Task


def write_text_files(directory, files):
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content.encode())


@dataclass
class TaskDriver:
    """Does work on `task` with a shell script, and grades it. Snapshots go under `directory`."""

    task: Task
    environment: GradingEnvironment
    directory: Path
    last_output: str = ""
    snapshot_count: int = 0

    def run_controls(self):
        create_grader(self.task).prepare(self.task.list_inputs({}), self.environment)

    def do_work(self, script, *, edit_workspace=None, has_skills=False, fetches=None):
        """Run `script` in the agent's sandbox, and return the state as a submission."""
        inputs = self.task.list_inputs({})
        environment = self.environment
        self.snapshot_count += 1
        snapshot_directory = self.directory / f"snapshot{self.snapshot_count}"
        with open_scratch_directory() as scratch:
            spec = SandboxSpec(scratch, environment.python, environment.sandbox)
            create_base_workspace(inputs, self.task.layout, spec.workspace)
            with apply_task_environment(
                spec,
                self.task,
                "agent",
                environment.resources,
                has_skills=has_skills,
                on_fetch=([] if fetches is None else fetches).append,
            ) as spec:
                process = run_sandboxed(spec, ["bash", "-ec", script], timeout_seconds=60)
            self.last_output = process.output
            assert process.exit_code == 0, process.output
            if edit_workspace:
                edit_workspace(spec.workspace)
            digests = {name: compute_file_digest(path) for name, path in inputs.items()}
            changes = save_snapshot(spec.workspace, snapshot_directory, digests)
        return Submission(
            snapshot_directory / "files",
            list(changes.files),
            changes.removed,
            changes.not_collected,
            snapshot_directory=snapshot_directory,
        )

    def measure_submission(self, submission):
        grader = create_grader(self.task)
        return grader.measure(submission, self.task.list_inputs({}), self.environment)

    def grade_work(self, script, **options):
        """Return the score of the state that `script` leaves."""
        submission = self.do_work(script, **options)
        result = self.measure_submission(submission)
        score = create_grader(self.task).grade(submission, result.values, ())
        assert result.is_final is (score.sound is not None)
        return score
