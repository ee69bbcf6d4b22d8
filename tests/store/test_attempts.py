"""Which attempt is selected after a redo, after a merge of stores, and when files are corrupt."""

import os
import shutil
from contextlib import chdir
from pathlib import Path

import pytest

from skillbench.runner.recovery import recover_attempts
from skillbench.runner.run_records import record_run
from skillbench.store import integrity
from skillbench.store.attempts import RunAttempts, get_ledger
from skillbench.study.run_id import RunId
from skillbench.workflow import session
from support.plans import PATHS
from support.stores import (
    capture_start_error,
    create_fake_attempt,
    read_file_tree,
    run_with_fake_attempts,
    start_workflow,
    write_study,
)

RUN = RunId("U1", "no_skill", 0)


@pytest.fixture
def plan(working_directory):
    write_study(reps=3)
    return session.create_checked_plan(PATHS, {})


@pytest.fixture
def attempts(plan):
    run_with_fake_attempts()
    return RunAttempts.from_plan(plan, RUN)


def test_merged_stores_keep_all_attempts_and_select_earliest(plan):
    with chdir(Path(shutil.copytree(".", "../colleague"))):
        remote_directories = {run: create_fake_attempt(plan, run) for run in plan.list_runs()[:3]}
    local_directories = {run: create_fake_attempt(plan, run, usd=0.035) for run in plan.list_runs()}
    for _ in range(2):
        shutil.copytree("../colleague/results/store", "results/store", dirs_exist_ok=True)
    assert len(list(Path("results/store").rglob("attempt.json"))) == 9
    assert get_ledger(plan).get_spent_usd() == pytest.approx(0.30)
    assert start_workflow()[1] == []
    expected_directories = local_directories | remote_directories
    for run in plan.list_runs():
        record = record_run(plan, run, RunAttempts.from_plan(plan, run))
        assert ("results" / record.directory, record.redo_count) == (expected_directories[run], 0)


def test_redo_stays_selected_and_counted_after_merge(plan, attempts):
    first_directory = attempts.get_selected_directory()
    assert run_with_fake_attempts(force=[PATHS.get_run_record_path(RUN)]) == [RUN]
    redo_directory = attempts.get_selected_directory()
    shutil.copytree(first_directory, first_directory.with_name("1-29990101T000000000000-abcdef"))
    record = record_run(plan, RUN, attempts)
    assert redo_directory != first_directory
    assert ("results" / record.directory, record.redo_count) == (redo_directory, 1)


def test_redo_is_paid_once_when_resumed(plan, attempts):
    start_workflow(force=[PATHS.get_run_record_path(RUN)])
    create_fake_attempt(plan, RUN, outcome="infrastructure")
    assert attempts.is_due()
    create_fake_attempt(plan, RUN)
    start_workflow(force=[PATHS.get_run_record_path(RUN)])
    assert not attempts.is_due()


def test_leftover_redo_marker_does_not_make_run_due(attempts):
    attempts.request_redo()
    start_workflow()
    assert not attempts.is_due()


@pytest.mark.parametrize(
    "name", ["attempt.json", "files/model.py", "transcript.jsonl", "request.json"]
)
@pytest.mark.parametrize("content", [None, "", "{]\n"])
def test_corrupt_file_is_reported_after_cached_check(plan, attempts, name, content):
    record_run(plan, RUN, attempts)
    path = attempts.get_selected_directory() / name
    if content is None:
        path.unlink()
    else:
        path.write_text(content)
    assert capture_start_error().startswith(f"skillbench: {path}: ")
    files_before = read_file_tree("results/store")
    recover_attempts(plan, attempts)
    with pytest.raises(integrity.CorruptAttemptError):
        attempts.is_due()
    assert read_file_tree("results/store") == files_before


def test_corrupt_run_is_omitted_by_partial_and_redone_by_force(plan, attempts, capsys):
    corrupt_directory = attempts.get_selected_directory()
    (corrupt_directory / "attempt.json").unlink()
    assert set(plan.list_runs()) - set(
        start_workflow(partial=True)[0].list_runs_to_score(plan.config.reps)
    ) == {RUN}
    assert str(corrupt_directory) in capsys.readouterr().err
    assert run_with_fake_attempts(force=[PATHS.get_run_record_path(RUN)]) == [RUN]
    assert run_with_fake_attempts() == []
    assert record_run(plan, RUN, attempts).redo_count == 1
    assert (corrupt_directory / "files/model.py").exists()


def test_missing_attempt_directory_stops_study_without_paying(plan, attempts):
    directory = "results" / record_run(plan, RUN, attempts).directory
    shutil.rmtree(directory)
    assert f"{directory}: missing" in capture_start_error()


def test_unrecognized_directory_is_reported(attempts):
    stray_directory = shutil.copytree(
        attempts.get_selected_directory(), attempts.directory / "1 (copy)"
    )
    assert f"{stray_directory}: not a directory that skillbench created" in capture_start_error()


def test_dotfiles_are_not_treated_as_corruption(plan):
    directory = RunAttempts.from_plan(plan, RUN).get_next_directory()
    directory.mkdir(parents=True)
    (directory / ".started.json.0.partial").touch()
    (directory.parent / ".DS_Store").touch()
    assert RUN in run_with_fake_attempts()
    assert run_with_fake_attempts() == []


def test_files_are_rehashed_only_after_metadata_changes(attempts, monkeypatch):
    start_workflow()
    hashed_paths = []

    def record_and_hash(path, compute_file_digest=integrity.compute_file_digest):
        hashed_paths.append(path)
        return compute_file_digest(path)

    monkeypatch.setattr(integrity, "compute_file_digest", record_and_hash)
    start_workflow()
    assert hashed_paths == []
    os.utime(attempts.get_selected_directory() / "request.json", (0, 0))
    assert start_workflow()[1] == []
    assert len(hashed_paths) == 3
