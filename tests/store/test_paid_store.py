"""Corrupt each file of a store that real runs wrote, and prune that store."""

import json
import shutil
from contextlib import chdir
from pathlib import Path

import pytest

from skillbench.cli import prune
from skillbench.errors import UserError
from skillbench.graders.posterior.grader import PosteriorGrader
from skillbench.grading import measuring
from skillbench.runner.attempt import get_or_execute_run
from skillbench.workflow import session, summaries
from support.fake_api import API_KEY, FakeApi, create_script
from support.plans import PATHS
from support.stores import get_single_line_message, read_file_tree, start_workflow
from support.studies import StudyDriver, create_submission_call

pytestmark = [pytest.mark.slow, pytest.mark.ci, pytest.mark.xdist_group("paid_store")]
LARGE_FILES_COMMAND = "head -c 300000 /dev/zero > draws.bin; seq 60000 > table.csv"


def run_workflow(*, write_report=False, **overrides):
    """Run the jobs of the rule `all` in this process, and return the scores as JSON."""
    study, _ = start_workflow(**overrides)
    plan = study.plan
    runs = study.list_runs_to_score(study.plan.config.reps)
    is_stale = study.get_summary_inputs(PATHS.scores_file, runs) or not PATHS.scores_file.exists()
    for run in runs:
        if study.get_run_inputs(run):
            get_or_execute_run(plan, run)
            is_stale = True
        if study.get_measure_inputs(run):
            measuring.measure_run(plan, run)
            is_stale = True
    if is_stale:
        summaries.write_scores(plan, plan.config.reps)
    if write_report:
        summaries.write_verdict(plan)
        summaries.write_hierarchy(plan)
        summaries.write_reports(plan)
    session.handle_success(PATHS)
    return json.loads(PATHS.scores_file.read_text())


def use_fake_api(api, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", api.url)
    monkeypatch.setenv("ANTHROPIC_API_KEY", API_KEY)


@pytest.fixture(scope="module")
def finished_study_directory(tmp_path_factory, minimal_environment, require_program):
    require_program("bwrap")
    api = FakeApi()
    directory = StudyDriver.from_config(
        tmp_path_factory.mktemp("paid"), api, minimal_environment, reps=1
    ).directory
    api.agent = create_script(create_submission_call(next_command=LARGE_FILES_COMMAND))
    with chdir(directory), pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.delenv("CLAUDE_CODE_OAUTH_TOKEN", raising=False)
        monkeypatch.setenv(session.PLAN_VARIABLE, "")
        use_fake_api(api, monkeypatch)
        run_workflow(write_report=True)
    api.close()
    return directory


@pytest.fixture
def scores(finished_study_directory, working_directory, api, monkeypatch):
    shutil.copytree(finished_study_directory, working_directory, dirs_exist_ok=True)
    use_fake_api(api, monkeypatch)
    return json.loads(PATHS.scores_file.read_text())


def delete_results_except_store():
    for path in Path("results").iterdir():
        if path == PATHS.stores_directory:
            continue
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


@pytest.mark.parametrize("is_store_only", [False, True])
@pytest.mark.parametrize("corruption", ["removed", "halved", "emptied"])
def test_corrupt_store_file_is_reported_or_recovered_without_paying(
    finished_study_directory, scores, api, corruption, is_store_only
):
    files = sorted(read_file_tree(PATHS.stores_directory))
    error_count = 0
    assert len(files) > 20
    for path in files:
        shutil.rmtree("results")
        shutil.copytree(finished_study_directory / "results", "results")
        if is_store_only:
            delete_results_except_store()
        content = path.read_bytes()
        path.unlink()
        if corruption != "removed":
            path.write_bytes(content[: len(content) // 2] if corruption == "halved" else b"")
        files_before = read_file_tree(PATHS.stores_directory)
        try:
            new_scores = run_workflow(write_report=is_store_only)
        except (SystemExit, UserError) as error:
            error_count += 1
            assert str(path) in str(error), path
            assert "\n" not in str(error), path
        else:
            assert new_scores["runs"] == scores["runs"], path
            assert new_scores["spent_usd"] == pytest.approx(scores["spent_usd"]), path
        assert api.requests == [], path
        files_after = read_file_tree(PATHS.stores_directory)
        assert files_before.keys() <= files_after.keys(), path
        assert all(
            files_after[file] == files_before[file]
            for file in files_before
            if "attempts" in file.parts
        ), path
    assert error_count >= 2 * len(("attempt", "transcript", "request", "model", "results"))


def test_scores_include_spend_of_merged_charge(scores):
    charge = json.loads(
        next(PATHS.stores_directory.glob("claude/ledger/settled/*.json")).read_text()
    )
    merged_charge = charge | {"id": "merged", "known_usd": 1.0}
    (PATHS.stores_directory / "claude/ledger/settled/merged.json").write_text(
        json.dumps(merged_charge)
    )
    assert run_workflow()["spent_usd"] == pytest.approx(scores["spent_usd"] + 1)


def test_prune_deletes_nothing_without_yes_flag(scores, capsys):
    files_before = read_file_tree(PATHS.stores_directory) | read_file_tree("results/runs")
    assert prune.main([], "prune") == 0
    assert capsys.readouterr().out.count("draws.bin") == 2
    assert read_file_tree(PATHS.stores_directory) | read_file_tree("results/runs") == files_before


def test_pruned_study_gives_same_report(scores, api, capsys):
    page = PATHS.report_file.read_text()
    files_before = read_file_tree("results")
    prune.main(["--yes"], "prune")
    deleted_paths = files_before.keys() - read_file_tree("results").keys()
    assert [path.name for path in deleted_paths] == ["draws.bin"] * 4
    prune.main(["--yes"], "prune")
    assert capsys.readouterr().out.endswith("There is nothing to remove.\n")
    delete_results_except_store()
    assert run_workflow(write_report=True) == scores
    assert PATHS.report_file.read_text() == page
    assert api.requests == []
    Path("data/tasks/U1/rubric.yaml").write_text("steps: [It estimates a spread.]\n")
    assert len(run_workflow()["runs"]) == 2
    assert (len(api.judge_requests), api.first_requests) == (1, [])


def test_new_grader_reports_that_pruned_runs_cannot_be_measured(scores, api, monkeypatch):
    prune.main(["--yes"], "prune")
    monkeypatch.setattr(PosteriorGrader, "compute_key", lambda _: "a new scorer")
    with pytest.raises(SystemExit) as exception_info:
        run_workflow()
    assert "its large files were pruned" in get_single_line_message(exception_info)
    delete_results_except_store()
    new_scores = run_workflow(partial=True)
    assert (new_scores["runs"], new_scores["recorded"], api.requests) == (scores["runs"], True, [])


def test_prune_skips_corrupt_and_unmeasured_attempts(scores, monkeypatch):
    Path("results", scores["runs"][0]["run"]["folder"], "request.json").unlink()
    with monkeypatch.context() as patch:
        patch.setattr(PosteriorGrader, "compute_key", lambda _: "a new scorer")
        prune.main(["--yes"], "prune")
    assert len(list(PATHS.stores_directory.rglob("draws.bin"))) == 2
    prune.main(["--yes"], "prune")
    assert len(list(PATHS.stores_directory.rglob("draws.bin"))) == 1
