"""Measure each distinct submission once, and store it under a digest of its inputs."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from functools import partial
from multiprocessing.pool import ThreadPool

from skillbench.agents.registry import create_agent
from skillbench.agents.transcript_cache import load_run_transcript
from skillbench.errors import UserError
from skillbench.files import compute_digest
from skillbench.graders.base import GradingEnvironment, Json, Submission
from skillbench.graders.registry import create_grader
from skillbench.locks import lock_file
from skillbench.records import Record
from skillbench.runner.machine import (
    get_cpu_count,
    get_environment_directory,
    list_private_paths,
    select_study_sandbox,
    use_dedicated_cpus,
)
from skillbench.sandbox.cpus import get_allowed_cpus
from skillbench.store.integrity import check_measurable
from skillbench.store.migrations import load_record
from skillbench.store.records import FetchCount, RunRecord
from skillbench.study.plan import Plan
from skillbench.study.run_id import RunId
from skillbench.text import format_single_line


class MeasurementRecord(Record):
    """A grader's measurement of one submission."""

    rehearsal: bool
    key: str
    """Empty if the measurement is not final, and must be repeated."""
    measurement: Json


def compute_grader_key(plan: Plan, task: str) -> str:
    """Return a digest of everything that determines a measurement, except the submission.

    `task` is a task id in `plan`.
    """
    assignment = plan.tasks[task]
    return compute_digest(
        create_grader(assignment.task).compute_key(), assignment.input_digests, plan.pins
    )


def compute_measurement_key(grader_key: str, attempt: Json) -> str:
    """Return a digest of `grader_key` and the state that `attempt`, a raw record, left."""
    parts = [attempt["files"], attempt.get("removed", []), attempt.get("executable", [])]
    if state_digest := attempt.get("state_digest"):
        parts += [state_digest, attempt["not_collected"]]
    if outage := _describe_index_outage(attempt.get("fetches", ())):
        parts.append(outage)
    return compute_digest(grader_key, *parts)


def load_submission(plan: Plan, record: RunRecord) -> Submission:
    """Return the files and the final message that the run in `record` submitted."""
    paths = plan.paths
    attempt = record.attempt
    arm = plan.get_arm(record.task, record.arm)
    return Submission(
        paths.results_directory / record.directory / attempt.files_directory,
        list(attempt.files),
        attempt.removed,
        attempt.not_collected,
        attempt.final_message,
        partial(load_run_transcript, paths, record),
        attempt.executable,
        paths.results_directory / record.directory,
        _describe_index_outage(attempt.fetches),
        attempt.links,
        attempt.reason,
        arm.skills,
        create_agent(arm.agent).get_skill_ids(arm),
    )


def _describe_index_outage(records: Iterable[FetchCount | Json]) -> str:
    """Return a clause that names an allowed host which the fetches never reached, or ""."""
    fetches = list(map(FetchCount.model_validate, records))
    reached_hosts = {fetch.host for fetch in fetches if fetch.result == "fetched"}
    for fetch in fetches:
        if fetch.result == "unreachable" and fetch.host not in reached_hosts:
            return f"the agent could not reach {fetch.host}"
    return ""


def prepare_graders(plan: Plan) -> None:
    """Run each task's one-time grader setup, such as its controls or its reference solution.

    Raise one `UserError` that names every task whose setup fails.
    """
    environment = _create_grading_environment(plan)

    def prepare_task(task_id: str) -> str:
        """Return the reason why the setup of the task `task_id` fails, or ""."""
        assignment = plan.tasks[task_id]
        try:
            with _use_grading_cpus(plan, task_id):
                create_grader(assignment.task).prepare(assignment.inputs, environment)
        except UserError as error:
            return str(error)
        return ""

    with ThreadPool(len(get_allowed_cpus())) as pool:
        reasons = dict(zip(plan.tasks, pool.map(prepare_task, plan.tasks, 1), strict=True))
    failed_ids = [task_id for task_id, reason in reasons.items() if reason]
    if not failed_ids:
        return
    lines = [f"{len(failed_ids)} of {len(reasons)} tasks cannot be graded, so no run was paid for:"]
    lines += [f"  {task_id}: {format_single_line(reasons[task_id])}" for task_id in failed_ids]
    lines.append(f"Their output is in {plan.paths.logs_directory}/references.log.")
    if len(failed_ids) < len(reasons):
        excluded_ids = ", ".join([*(plan.config.exclude_tasks or ()), *failed_ids])
        lines.append(f"To go on without them, set `exclude_tasks: [{excluded_ids}]`.")
    raise UserError("\n".join(lines))


def measure_run(plan: Plan, run: RunId) -> None:
    """Measure the submission of `run`, and write the result to the run's measurement path.

    A cached measurement with the same key is reused. A new one is cached only if `is_final`.
    """
    record = load_record(RunRecord, plan.paths.get_run_record_path(run))
    assignment = plan.tasks[run.task]
    key = compute_measurement_key(compute_grader_key(plan, run.task), dict(record.attempt))
    stored_path = plan.store_directory / f"measurements/{key}.json"
    with lock_file(stored_path.with_suffix(".lock")):
        if stored_path.exists():
            measurement = load_record(MeasurementRecord, stored_path)
        else:
            check_measurable(plan.paths.results_directory / record.directory, record.attempt)
            grader = create_grader(assignment.task)
            submission = load_submission(plan, record)
            with _use_grading_cpus(plan, run.task):
                result = grader.measure(
                    submission, assignment.inputs, _create_grading_environment(plan)
                )
            measurement = MeasurementRecord(
                rehearsal=record.rehearsal,
                key=key if result.is_final else "",
                measurement=result.values,
            )
            if result.is_final:
                measurement.save(stored_path)
    measurement.save(plan.paths.get_measurement_path(run))


def _use_grading_cpus(plan: Plan, task_id: str) -> AbstractContextManager[None]:
    """Lease the CPUs that the task `task_id` declares, or else one, for the calling thread."""
    environment = plan.tasks[task_id].task.environment
    has_own_count = environment and environment.cpus
    return use_dedicated_cpus(plan.paths, get_cpu_count(plan, task_id) if has_own_count else 1)


def _create_grading_environment(plan: Plan) -> GradingEnvironment:
    """Return the Python environment and the sandbox in which `plan`'s submissions are measured."""
    from skillbench.runner.environment import read_versions
    from skillbench.sandbox.python import PythonEnvironment

    return GradingEnvironment(
        python=PythonEnvironment.from_venv(get_environment_directory(plan) / "venv"),
        sandbox=select_study_sandbox(plan),
        can_execute=True,
        references_directory=plan.paths.stores_directory / "references",
        hidden_paths=list_private_paths(plan),
        resources=plan.task_resources,
        has_pymc="pymc" in read_versions(get_environment_directory(plan)),
    )
