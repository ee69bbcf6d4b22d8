"""Write `run.json`, which identifies the stored attempt that is selected for a run."""

import os
from contextlib import suppress

from skillbench.runner.isolation_check import compute_isolation_check
from skillbench.store.attempts import RunAttempts, get_attempt_number
from skillbench.store.integrity import TRANSCRIPT_FILE
from skillbench.store.records import RunRecord
from skillbench.study.paths import StudyPaths
from skillbench.study.plan import Plan
from skillbench.study.run_id import RunId


def record_run(plan: Plan, run: RunId, attempts: RunAttempts) -> RunRecord:
    """Write and return `run.json` for `run`, with the isolation check of its selected attempt.

    `attempts` must contain a scorable attempt. Other files beside `run.json` are replaced, as
    described in `publish_run_record`.
    """
    attempt_directory = attempts.get_selected_directory()
    finished_attempts = attempts.load_finished()
    assert attempt_directory
    selected_attempt = finished_attempts[attempt_directory]
    record = RunRecord(
        rehearsal=selected_attempt.rehearsal,
        task=run.task,
        arm=run.arm,
        rep=run.rep,
        key=plan.get_run_key(run),
        directory=attempt_directory.relative_to(plan.paths.results_directory),
        redo_count=get_attempt_number(attempt_directory) - 1,
        infrastructure_failures=sum(
            attempt.outcome == "infrastructure" for attempt in finished_attempts.values()
        ),
        isolation_check=compute_isolation_check(plan, run, attempt_directory),
        attempt=selected_attempt,
    )
    publish_run_record(plan.paths, record)
    return record


def publish_run_record(paths: StudyPaths, record: RunRecord) -> None:
    """Write `record` under `results/runs`, and delete the other files in its directory.

    Hard links to the attempt's transcript and top-level files replace them.
    """
    record_path = paths.get_run_record_path(record.run_id)
    run_directory = record_path.parent
    run_directory.mkdir(parents=True, exist_ok=True)
    for stale_path in run_directory.iterdir():
        if stale_path.is_file() and stale_path != record_path:
            stale_path.unlink()
    attempt_directory = paths.results_directory / record.directory
    files_directory = attempt_directory / record.attempt.files_directory
    link_sources = {name: files_directory / name for name in record.attempt.files}
    link_sources[TRANSCRIPT_FILE] = attempt_directory / TRANSCRIPT_FILE
    for name, source in link_sources.items():
        if "/" not in name and name != record_path.name:
            # The links are only for users to browse. No code reads them, so errors are ignored.
            with suppress(OSError):
                os.link(source, run_directory / name)
    record.save(record_path)
