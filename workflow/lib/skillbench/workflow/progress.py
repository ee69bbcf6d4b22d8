"""The progress line that follows each run: finished runs, spend and remaining time."""

import time
from pathlib import Path

from pydantic import Field

from skillbench.files import write_atomic
from skillbench.records import Record
from skillbench.store.attempts import get_ledger
from skillbench.store.migrations import load_record
from skillbench.study.paths import StudyPaths
from skillbench.study.plan import Plan
from skillbench.workflow.allocation import count_max_runs, find_rep_counts

BAR_WIDTH = 24


class ProgressBaseline(Record):
    """The run counts when the current Snakemake invocation started."""

    start_timestamp: float = Field(alias="at")
    finished_run_count: int = Field(alias="done")
    due_run_count: int = Field(alias="due")


def start_progress(plan: Plan, *, finished_run_count: int, scheduled_run_count: int) -> None:
    """Save the baseline of a new Snakemake invocation, and reset its counter of finished runs.

    `finished_run_count` counts the runs that finished before it, and `scheduled_run_count` those
    that Snakemake has scheduled in it so far.
    """
    # Only the runs up to the next interim check are scheduled yet.
    if plan.config.stop_early or plan.is_adaptive:
        due_run_count = count_max_runs(plan) - finished_run_count
    else:
        due_run_count = scheduled_run_count
    write_atomic(_get_counter_path(plan.paths), b"")
    ProgressBaseline(
        start_timestamp=time.time(),
        finished_run_count=finished_run_count,
        due_run_count=due_run_count,
    ).save(_get_baseline_path(plan.paths))


def record_finished_run(plan: Plan) -> str:
    """Count one more finished run, and return the progress line, or "" outside an invocation."""
    baseline = _load_baseline(plan.paths)
    if baseline is None:
        return ""
    counter_path = _get_counter_path(plan.paths)
    with counter_path.open("ab") as counter_file:
        counter_file.write(b".")
    finished_run_count = baseline.finished_run_count + counter_path.stat().st_size
    return format_progress_line(plan, finished_run_count, estimate_seconds_left(plan))


def estimate_seconds_left(plan: Plan) -> float:
    """Extrapolate the remaining time from the runs that the current invocation has finished.

    Return 0 before its first run finishes, and after it has ended.
    """
    baseline = _load_baseline(plan.paths)
    if baseline is None:
        return 0
    counter_stat = _get_counter_path(plan.paths).stat()
    new_run_count = counter_stat.st_size
    if not new_run_count:
        return 0
    seconds_per_run = (counter_stat.st_mtime - baseline.start_timestamp) / new_run_count
    # An allocation of reps may have lowered the total since the baseline.
    due_run_count = min(baseline.due_run_count, count_max_runs(plan) - baseline.finished_run_count)
    return seconds_per_run * max(0, due_run_count - new_run_count)


def end_progress(paths: StudyPaths) -> None:
    """Delete the baseline, which marks the invocation as ended."""
    _get_baseline_path(paths).unlink(missing_ok=True)


def is_progress_open(paths: StudyPaths) -> bool:
    """Return whether the last invocation has not ended: it is running, or it was killed."""
    return _get_baseline_path(paths).exists()


def format_progress_line(plan: Plan, finished_run_count: int, remaining_seconds: float) -> str:
    """Format a progress bar with the run count, the spend and the remaining time.

    The time is omitted if `remaining_seconds` is 0.
    """
    config = plan.config
    planned_run_count = count_max_runs(plan)
    finished_run_count = min(finished_run_count, planned_run_count)
    bar = ("#" * (BAR_WIDTH * finished_run_count // planned_run_count)).ljust(BAR_WIDTH, "-")
    line = (
        f"[{bar}] {finished_run_count}/{planned_run_count} runs, "
        f"${get_ledger(plan).get_spent_usd():,.2f} of ${config.budget_usd:,.2f}"
    )
    if plan.is_rehearsal:
        line = f"Rehearsal {line} (pretend)"
    if remaining_seconds:
        qualifier = "at most" if config.stop_early or not find_rep_counts(plan) else "about"
        line += f", {qualifier} {format_duration(remaining_seconds)} left"
    return line


def describe_unknown_spend(plan: Plan) -> str:
    """Split the spend into its known part and its upper bound, or return "" if all is known."""
    ledger = get_ledger(plan)
    if not (unknown_usd := ledger.get_unknown_usd()):
        return ""
    return (
        f"${ledger.get_spent_usd() - unknown_usd:,.2f} is known, and ${unknown_usd:,.2f} is only "
        "an upper bound for interrupted replies"
    )


def format_duration(seconds: float) -> str:
    """Format `seconds` in seconds below 90 s, in minutes below 90 min, and otherwise in hours."""
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"


def _load_baseline(paths: StudyPaths) -> ProgressBaseline | None:
    """Return the baseline of the current invocation, or None if there is none."""
    path = _get_baseline_path(paths)
    return load_record(ProgressBaseline, path) if path.exists() else None


def _get_baseline_path(paths: StudyPaths) -> Path:
    return paths.logs_directory / "progress.json"


def _get_counter_path(paths: StudyPaths) -> Path:
    """Return the file whose size is the number of runs that this invocation has finished.

    Each run appends one byte, so that jobs on any machine can count without a lock.
    """
    return paths.logs_directory / "progress.tally"
