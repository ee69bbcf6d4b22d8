"""The command grader, whose quality score is the reward from the task's `tests/test.sh`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from skillbench.errors import UserError
from skillbench.files import compute_digest, compute_file_digest
from skillbench.graders.base import (
    GradingEnvironment,
    Json,
    JudgeRequest,
    MeasurementResult,
    Submission,
)
from skillbench.graders.command.criteria import PassCriteria
from skillbench.graders.command.observation import extract_last_error
from skillbench.graders.command.script_files import list_files
from skillbench.graders.records import QUALITY, UNIT_QUALITY_METRIC, Check, Finding, Metric, Score
from skillbench.locks import lock_file
from skillbench.records import FrozenModel
from skillbench.store.migrations import load_record
from skillbench.tasks.inputs import describe_inputs
from skillbench.tasks.task import Task

# Increment when `measure` returns other values for the same submission. Stored measurements are
# then repeated. Rewording an error message does not count.
MEASUREMENT_VERSION = 2
MAX_CHECK_COUNT = 200
MAX_OUTPUT_CHARACTERS = 2_000
INTERFERENCE_CHECK_NAME = "the tests ran to their end"


class CommandMeasurement(FrozenModel):
    """The stored result of running a task's tests on one submission."""

    reward: float | None = None
    """From 0 to 1. None if it is unknown."""
    error: str = ""
    """Why `reward` is None."""
    checks: tuple[Check, ...] = ()
    output: str = ""
    """The end of the tests' output."""


@dataclass
class CommandGrader:
    """The `Grader` of a task with `tests/test.sh` and, optionally, `solution/solve.sh`."""

    task: Task
    metrics: tuple[Metric, ...] = (UNIT_QUALITY_METRIC,)

    @property
    def uses_judge(self) -> bool:
        """False, because the task's tests determine the score."""
        return False

    def validate_task(self, *, has_judge: bool) -> None:
        """Raise `UserError` if the test script is empty, or the tests or solution are too large."""
        for script in (self.task.test_script, self.task.solution_script):
            list_files(script.parent)
        if not self.task.test_script.read_bytes().strip():
            raise UserError(f"{self.task.test_script}: empty, so it would pass any submission.")

    def compute_key(self) -> str:
        """Return a hash of `MEASUREMENT_VERSION`, the scripts, and the environment of the tests."""
        task = self.task
        file_digests = [
            {name: compute_file_digest(path) for name, path in list_files(script.parent).items()}
            for script in (task.test_script, task.solution_script)
        ]
        environment = task.environment and task.environment.model_dump(exclude={"image"})
        return compute_digest(
            "command",
            MEASUREMENT_VERSION,
            file_digests,
            task.test_seconds,
            [task.tests_name, task.solution_name, environment, task.image and task.image.key],
            task.layout.links,
            sorted(task.layout.directories),
        )

    def prepare(self, inputs: Mapping[str, Path], environment: GradingEnvironment) -> None:
        """Run the task's controls, unless their result is stored.

        Raise `UserError` if the solution fails, the untouched task passes, or the tests cannot run.
        """
        self._get_or_derive_criteria(inputs, environment)

    def measure(
        self, submission: Submission, inputs: Mapping[str, Path], environment: GradingEnvironment
    ) -> MeasurementResult:
        """Run the tests, and return a `CommandMeasurement` as JSON, cached only with a reward."""
        result = self._run_tests(submission, inputs, environment)
        return MeasurementResult(result.model_dump(mode="json"), is_final=result.reward is not None)

    def build_judge_requests(self, submission: Submission, measurement: Json) -> list[JudgeRequest]:
        """Return an empty list, because this grader uses no judge."""
        return []

    def grade(
        self, submission: Submission, measurement: Json, replies: Sequence[Json | None]
    ) -> Score:
        """Return a score whose quality is the measured reward, and which is sound if that is 1.

        Without a reward, `sound` is None and the quality is bounded by 0 and 1.
        """
        result = CommandMeasurement.model_validate(measurement)
        if result.reward is None:
            reason = f"The tests could not be run: {result.error}"
            return Score(
                sound=None,
                metrics={QUALITY: 0},
                bounds={QUALITY: (0, 1)},
                reasons={QUALITY: reason},
                unchecked=(reason,),
                test_output=result.output,
            )
        is_sound = result.reward >= 1
        checks = result.checks
        if not checks or (not is_sound and all(check.passed for check in checks)):
            script_name = self.task.test_script.name
            checks += (Check(name=script_name, passed=is_sound, evidence=result.output),)
        return Score(
            sound=is_sound,
            metrics={QUALITY: result.reward},
            reasons={QUALITY: f"The tests gave a reward of {result.reward:g}."},
            checks=checks,
            test_output="" if is_sound else result.output,
            findings=tuple(
                Finding(
                    kind="test",
                    check=check.name,
                    label=f"failed: {check.name}",
                    message=f"Failed: {check.name}. {extract_last_error(check.evidence)}".strip(),
                )
                for check in checks
                if not (is_sound or check.passed)
            ),
        )

    def _get_or_derive_criteria(
        self, inputs: Mapping[str, Path], environment: GradingEnvironment
    ) -> tuple[PassCriteria, Path | None]:
        """Return what a pass looks like, and the directory of the tests' packages if there is one.

        The controls are run if that is not stored. Raise `UserError` if they fail.
        """
        from skillbench.graders.command.controls import run_controls
        from skillbench.graders.command.execution import TaskExecutor

        task = self.task
        if not environment.can_execute:
            raise UserError("its tests can execute the submission, so they need a sandbox.")
        digests = {name: compute_file_digest(path) for name, path in inputs.items()}
        key = compute_digest(
            self.compute_key(),
            describe_inputs(inputs, digests, task.layout),
            str(environment.python.executable),
            environment.sandbox.provides_isolation,
            environment.resources.allowed_hosts,
        )
        directory = environment.references_directory
        layer_directory = None
        if task.image:
            # With the image, so that they are run again if it is rebuilt.
            image_directory = environment.resources.get_image_directory(task)
            image_directory.load_manifest()
            directory = image_directory.path
            layer_directory = directory / f"packages-{key}"
        path = directory / f"controls-{key}.json"
        with lock_file(path.with_suffix(".lock")):
            if not path.exists():
                run_controls(TaskExecutor(task, inputs, environment), layer_directory).save(path)
        return load_record(PassCriteria, path), layer_directory

    def _run_tests(
        self, submission: Submission, inputs: Mapping[str, Path], environment: GradingEnvironment
    ) -> CommandMeasurement:
        """Run `test.sh` on the state of `submission`, and compare that with the controls.

        The reward is None if the state is incomplete, or the machine may have caused a failure.
        """
        from skillbench.graders.command.execution import TaskExecutor

        for name, reason in submission.not_collected.items():
            return CommandMeasurement(error=f"{name} was not kept, as {reason}.")
        criteria, layer_directory = self._get_or_derive_criteria(inputs, environment)
        observation = TaskExecutor(self.task, inputs, environment).run_tests(
            submission.snapshot_directory, package_layer_directory=layer_directory
        )
        output = observation.process.output[-MAX_OUTPUT_CHARACTERS:]
        reward, failure, checks = criteria.assess_observation(observation)
        fault = submission.machine_fault or criteria.find_external_fault(observation)
        if reward < 1 and fault:
            return CommandMeasurement(error=f"{fault}.", output=output)
        if failure:
            checks = (Check(name=INTERFERENCE_CHECK_NAME, passed=False, evidence=failure), *checks)
        checks += tuple(
            Check(
                name=name,
                passed=status == "passed",
                evidence="skipped" if status == "skipped" else evidence,
            )
            for name, (status, evidence) in observation.results.items()
            # A test that the controls skip too says nothing about the work.
            if status != "skipped" or name in criteria.unskippable_tests
        )
        return CommandMeasurement(reward=reward, checks=checks[:MAX_CHECK_COUNT], output=output)
