"""Score every run of a study from its measurement and the judge's replies."""

from collections.abc import Sequence
from itertools import chain

from skillbench.errors import UserError
from skillbench.graders.base import JudgeRequest
from skillbench.graders.registry import create_grader, create_run_profile
from skillbench.grading.design import build_design, rescale_score
from skillbench.grading.judge import JUDGE_LABEL
from skillbench.grading.measuring import MeasurementRecord, load_submission
from skillbench.grading.replies import get_or_request_replies
from skillbench.grading.scores import MissingRun, ScoredRun, Scores
from skillbench.runner.contamination import find_contamination
from skillbench.runner.gate import GateAssessment
from skillbench.store.attempts import RunAttempts, get_ledger
from skillbench.store.migrations import load_record
from skillbench.store.records import RunRecord
from skillbench.study.plan import Plan
from skillbench.study.run_id import RunId


def grade_study(
    plan: Plan, reps: int, runs: Sequence[RunId], planned_runs: Sequence[RunId] = ()
) -> Scores:
    """Score `runs`, making billed API calls for any judge replies that are not stored yet.

    `runs` are the completed runs of the first `reps` repetitions. Those of `planned_runs` that
    are not among them are listed as missing. A failed judge call is recorded in `judge_error`.
    """
    task_ids = list(plan.tasks)
    arm_names = list(plan.arms)
    sorted_runs = sorted(
        runs, key=lambda run: (task_ids.index(run.task), arm_names.index(run.arm), run.rep)
    )
    graders = {name: create_grader(assignment.task) for name, assignment in plan.tasks.items()}
    records = {run: load_current_record(plan, run) for run in sorted_runs}
    submissions = {run: load_submission(plan, record) for run, record in records.items()}
    measurements = {run: _load_measurement(plan, run).measurement for run in sorted_runs}
    judge_requests: dict[RunId, Sequence[JudgeRequest]] = dict.fromkeys(sorted_runs, ())
    if plan.config.judge_model is not None:
        judge_requests = {
            run: graders[run.task].build_judge_requests(submissions[run], measurements[run])
            for run in sorted_runs
        }
    replies, errors = get_or_request_replies(
        plan, chain.from_iterable(judge_requests.values()), JUDGE_LABEL
    )
    contamination = find_contamination(plan, records)
    design = build_design(plan)

    def score_run(run: RunId) -> ScoredRun:
        grader = graders[run.task]
        requests = judge_requests[run]
        run_replies = [replies.get(request) for request in requests]
        score = grader.grade(submissions[run], measurements[run], run_replies)
        return ScoredRun(
            run=records[run],
            score=rescale_score(score, grader.metrics, design),
            judge_error=next((errors[request] for request in requests if request in errors), None),
            contamination=tuple(contamination[run]),
        )

    return Scores(
        design=design,
        instrument="judge" if replies else "static",
        blocks=reps,
        runs=tuple(map(score_run, sorted_runs)),
        missing=tuple(MissingRun(**vars(run)) for run in planned_runs if run not in records),
        spent_usd=get_ledger(plan).get_spent_usd(),
        unknown_usd=get_ledger(plan).get_unknown_usd(),
    )


def load_current_record(plan: Plan, run: RunId) -> RunRecord:
    """Load the record of `run`.

    Raise a `UserError` if its key differs from the run's key in `plan`, or if a file of its attempt
    is corrupt.
    """
    path = plan.paths.get_run_record_path(run)
    record = load_record(RunRecord, path)
    if record.key != plan.get_run_key(run):
        raise UserError(
            f"{path} belongs to another version of this run, so it was not scored. "
            "Start the workflow again."
        )
    # Raises if a file is corrupt. Files that were verified earlier are not read again.
    RunAttempts.from_plan(plan, run).get_selected_directory()
    return record


def assess_for_gate(plan: Plan, record: RunRecord) -> GateAssessment:
    """Grade the run in `record` without the judge, and return the results that the gate checks.

    They are the deliverables, and whether the grader finished. `runner.gate` describes the gate.
    An exception from the grader's `grade` is returned as `grader_error`, not raised.
    """
    task = plan.tasks[record.run_id.task].task
    grader = create_grader(task)
    profile = create_run_profile(task)
    submission = load_submission(plan, record)
    measurement_record = _load_measurement(plan, record.run_id)
    measurement = measurement_record.measurement
    grader_error = ""
    incomplete_reason = ""
    try:
        score = grader.grade(submission, measurement, ())
        if not measurement_record.key:
            incomplete_reason = " ".join(score.unchecked) or "it did not finish"
    except Exception as error:
        grader_error = f"{type(error).__name__}: {error}"
    deliverables = profile.check_deliverables(submission, measurement)
    return GateAssessment(
        deliverables, grader_error, incomplete_reason, is_open_ended=profile.script_name is None
    )


def _load_measurement(plan: Plan, run: RunId) -> MeasurementRecord:
    return load_record(MeasurementRecord, plan.paths.get_measurement_path(run))
