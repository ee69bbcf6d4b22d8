"""The jobs that aggregate many runs into one output. Each writes that output's fingerprint last.

Imports are local, so that a job loads only the libraries that it uses.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from skillbench.errors import UserError
from skillbench.files import write_atomic
from skillbench.grading.scores import Scores
from skillbench.store.attempts import RunAttempts, has_intact_attempt
from skillbench.store.migrations import load_record
from skillbench.store.records import RunRecord
from skillbench.study.plan import Plan
from skillbench.workflow.allocation import compute_allocation_key, list_allocated_runs
from skillbench.workflow.outputs import InterimCheck, compute_fingerprint, get_fingerprint_path

if TYPE_CHECKING:
    from skillbench.runner.gate import GateResult


def evaluate_gate(plan: Plan) -> GateResult:
    """Apply the gate's checks to the finished gate runs of `plan`, and return the result."""
    from skillbench.grading.scoring import assess_for_gate, load_current_record
    from skillbench.runner.gate import compute_gate_result

    records = {run: load_current_record(plan, run) for run in plan.list_gate_runs()}
    assessments = {run: assess_for_gate(plan, record) for run, record in records.items()}
    return compute_gate_result(plan, records, assessments)


def write_gate(plan: Plan) -> None:
    """Print the gate's result and write it to `gate.json`. Raise `UserError` if the gate fails."""
    from skillbench.runner.gate import format_gate_failure, format_gate_result

    paths = plan.paths
    result = evaluate_gate(plan)
    # Snakemake deletes a failed job's output, so the result is also saved beside the job's log.
    result.save(paths.logs_directory / "gate.json")
    if not result.passed:
        raise UserError(format_gate_failure(result))
    print(format_gate_result(result))
    result.save(paths.gate_file)
    records = [
        load_record(RunRecord, paths.get_run_record_path(run)) for run in plan.list_gate_runs()
    ]
    _write_fingerprint(paths.gate_file, plan, records)


def write_interim_check(plan: Plan, rep_count: int) -> None:
    """Grade the first `rep_count` reps, and write the decision on further runs.

    Raise `UserError` if the judge failed for more than half of those runs.
    """
    from skillbench.analysis.stopping import collect_first_scores, should_stop_study

    scores = _compute_scores(plan, rep_count)
    judge_errors = _list_judge_errors(scores)
    if 2 * len(judge_errors) > len(scores.runs):
        raise UserError(
            f"The judge gave no reply for {len(judge_errors)} of {len(scores.runs)} runs, so "
            f"it cannot be decided which further runs are needed. {judge_errors[0]}"
        )
    output_path = plan.paths.get_interim_check_path(rep_count)
    check = InterimCheck(
        is_rehearsal=scores.design.rehearsal,
        should_stop=should_stop_study(scores),
        first_scores=collect_first_scores(scores) if rep_count == 1 else {},
        allocation_key=compute_allocation_key(plan),
    )
    check.save(output_path)
    if not check.should_stop:
        _check_next_runs(plan, rep_count + 1 if plan.config.stop_early else plan.config.reps)
    _write_scores_fingerprint(output_path, plan, scores)


def _check_next_runs(plan: Plan, rep_count: int) -> None:
    """Raise `UserError` if the first `rep_count` reps need a paid run, and the credential changed.

    The check at the workflow's start does not see the runs that follow an interim check.
    """
    from skillbench.runner.credential_check import check_credential_unchanged

    runs = list_allocated_runs(plan, rep_count)
    if not plan.is_rehearsal and any(RunAttempts.from_plan(plan, run).is_due() for run in runs):
        check_credential_unchanged(plan)


def write_scores(plan: Plan, rep_count: int) -> None:
    """Grade the first `rep_count` reps, or restore `plan.recorded_scores`, and write `scores.json`.

    If the `partial` setting skipped the gate for newly graded runs, also delete `gate.json`.
    """
    print("Grading the runs, and writing the scores.", flush=True)
    scores = _compute_scores(plan, rep_count)
    scores.save(plan.paths.scores_file)
    if plan.config.partial and not scores.recorded:
        # The gate was skipped, and the report must not show a gate result for other runs.
        plan.paths.gate_file.unlink(missing_ok=True)
    _write_scores_fingerprint(plan.paths.scores_file, plan, scores)
    if scores.recorded:
        print("These runs cannot be graded again, so their scores are those that were recorded.")
    elif judge_errors := _list_judge_errors(scores):
        print(
            f"Some judge replies are missing, and the next invocation asks again. {judge_errors[0]}"
        )


def write_hierarchy(plan: Plan) -> None:
    """Fit the hierarchical model of per-task effects to the scores, and write `hierarchy.json`."""
    from skillbench.analysis.hierarchy import fit_hierarchy

    scores = load_record(Scores, plan.paths.scores_file)
    fit_hierarchy(scores).save(plan.paths.hierarchy_file)
    _write_scores_fingerprint(plan.paths.hierarchy_file, plan, scores)


def write_verdict(plan: Plan) -> None:
    """Compare the arms, and write `verdict.json`, the CSV tables and `provenance.json`.

    The verdicts are also added to the store's history.
    """
    from skillbench.analysis.tables import write_tables
    from skillbench.analysis.verdict import analyze_and_record
    from skillbench.workflow.provenance import write_provenance

    paths = plan.paths
    scores = load_record(Scores, paths.scores_file)
    analysis = analyze_and_record(scores, plan.store_directory)
    analysis.save(paths.verdict_file)
    write_tables(scores, analysis, paths.analysis_directory)
    write_provenance(plan, scores, paths.analysis_directory / "provenance.json")
    _write_scores_fingerprint(paths.verdict_file, plan, scores)


def write_reports(plan: Plan) -> None:
    """Write the HTML and Markdown reports and their plots."""
    from skillbench.analysis.records import Analysis, Hierarchy
    from skillbench.report.build import write_report

    paths = plan.paths
    scores = load_record(Scores, paths.scores_file)
    analysis = load_record(Analysis, paths.verdict_file)
    write_report(scores, analysis, load_record(Hierarchy, paths.hierarchy_file), paths)
    _write_scores_fingerprint(paths.report_file, plan, scores)


def _compute_scores(plan: Plan, rep_count: int) -> Scores:
    """Grade the first `rep_count` reps, or restore `plan.recorded_scores` if that is set.

    If the `partial` setting is true, grade only the finished runs. Otherwise raise `UserError` if
    the API does not know `judge_model`.
    """
    from skillbench.grading.scoring import grade_study
    from skillbench.model_client import UNKNOWN_JUDGE_ADVICE
    from skillbench.workflow.recorded import restore_recorded_runs

    if plan.recorded_scores:
        return restore_recorded_runs(plan)
    if plan.config.partial:
        return _grade_partial_study(plan, rep_count)
    scores = grade_study(plan, rep_count, list_allocated_runs(plan, rep_count))
    for error in _list_judge_errors(scores):
        if UNKNOWN_JUDGE_ADVICE in error:
            raise UserError(error)
    return scores


def _grade_partial_study(plan: Plan, rep_count: int) -> Scores:
    """Grade the finished runs of the first `rep_count` reps, or up to where `stop_early` stops."""
    from skillbench.analysis.stopping import collect_first_scores, should_stop_study
    from skillbench.stats import allocate_reps, compute_first_interim_rep_count

    config = plan.config
    allocation = None
    if plan.is_adaptive:
        allocation = allocate_reps(collect_first_scores(_grade_finished_runs(plan, 1)), config.reps)
    if config.stop_early:
        for interim_rep_count in range(compute_first_interim_rep_count(config.reps), config.reps):
            scores = _grade_finished_runs(plan, interim_rep_count, allocation)
            if scores.missing:
                break
            if should_stop_study(scores):
                return scores
    return _grade_finished_runs(plan, rep_count, allocation)


def _grade_finished_runs(
    plan: Plan, rep_count: int, allocation: dict[str, int] | None = None
) -> Scores:
    """Grade the runs of the first `rep_count` reps that have an intact attempt.

    The other runs in `allocation` are missing. Raise `UserError` if no run has an attempt.
    """
    from skillbench.grading.scoring import grade_study

    planned_runs = plan.list_runs(rep_count, allocation)
    runs = [run for run in planned_runs if has_intact_attempt(RunAttempts.from_plan(plan, run))]
    if not runs:
        raise UserError(
            "No run has finished, so `partial: true` has nothing to analyse. Set `partial` to "
            "false to execute the runs."
        )
    return grade_study(plan, rep_count, runs, planned_runs)


def _list_judge_errors(scores: Scores) -> list[str]:
    """Return the error message of each run in `scores` that has no judge reply."""
    return [scored_run.judge_error for scored_run in scores.runs if scored_run.judge_error]


def _write_scores_fingerprint(output_path: Path, plan: Plan, scores: Scores) -> None:
    """Write the fingerprint of `output_path`, an output computed from `scores`.

    If a judge reply is missing, add a suffix that keeps the output stale, so that the next
    invocation calls the judge again.
    """
    suffix = " judge failed" if _list_judge_errors(scores) else ""
    _write_fingerprint(output_path, plan, (scored_run.run for scored_run in scores.runs), suffix)


def _write_fingerprint(
    output_path: Path, plan: Plan, records: Iterable[RunRecord], suffix: str = ""
) -> None:
    """Write the fingerprint of `plan` and `records`, followed by `suffix`, beside `output_path`."""
    fingerprint = compute_fingerprint(plan, (str(record.directory) for record in records))
    write_atomic(get_fingerprint_path(output_path), fingerprint + suffix)
