"""Rehearsals with real sampling, run without a credential."""

import csv
import json

import pytest

from support.pages import audit_study_page
from support.studies import StudyDriver

# Each test builds or reuses the PyMC environment, and samples in it.
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("rehearsal")]


@pytest.fixture
def run_rehearsal(tmp_path, api, cache_dir, require_program):
    """A function that builds a target of a new default study, and returns its driver."""
    require_program("bwrap")
    study = StudyDriver(tmp_path, api)
    study.run_command("init")

    def run_target(target, *config):
        settings = ("--config", f"cache_dir={cache_dir}", *config)
        study.run_workflow(target, *settings, ANTHROPIC_API_KEY=None)
        assert api.requests == []
        return study

    return run_target


def read_single_comparison(study):
    [comparison] = study.read_result_json("analysis/verdict.json")["comparisons"]
    return comparison


def assert_scores_match_planted_soundness(study, expected_run_count):
    scored_runs = study.read_result_json("scores/scores.json")["runs"]
    assert len(scored_runs) == expected_run_count
    mismatches = [
        (scored_run["run"]["task"], scored_run["score"]["reasons"], scored_run["score"]["findings"])
        for scored_run in scored_runs
        if scored_run["score"]["sound"] != scored_run["run"]["attempt"]["rehearsed_sound"]
    ]
    assert mismatches == []


@pytest.mark.ci
def test_every_output_of_rehearsal_is_labelled_as_rehearsal(run_rehearsal, require_program):
    study = run_rehearsal("all", "tasks=T1_hierarchical", "reps=1", "rehearsal={effect: 1}")
    assert_scores_match_planted_soundness(study, 2)
    assert read_single_comparison(study)["recovery"]["planted"] == 1
    assert study.read_result_json("scores/scores.json")["instrument"] == "judge"
    assert [check["passed"] for check in study.read_result_json("gate.json")["checks"]] == [
        True
    ] * 7
    for name in ("analysis", "scores", "runs", "measurements", "gate.json"):
        output_path = study.directory / "results" / name
        for path in [output_path, *output_path.rglob("[!.]*")]:
            if path.is_file() and path.suffix not in (".nc", ".jsonl"):
                assert "rehearsal" in path.read_text()[:600].lower(), path
    with (study.directory / "results/analysis/summary.csv").open() as table_file:
        assert len(list(csv.DictReader(table_file))) > 1
    study.run_command("verdict", "--require", "cannot_tell", expect_success=False)
    audit_study_page(study.directory, require_program("chromium"))

    # A paid study in the same directory must not reuse any rehearsed run.
    assert json.loads(study.run_command("plan", "--json"))["runs_to_buy"] == 30
    status = json.loads(study.run_command("status", "--json", "--config", "agent=claude"))
    assert (status["done"], status["spent_usd"]) == (0, 0)


def test_default_rehearsal_recovers_planted_effect(run_rehearsal):
    study = run_rehearsal("all")
    assert_scores_match_planted_soundness(study, 30)
    assert read_single_comparison(study)["verdict"] == "helps"


@pytest.mark.parametrize(("effect", "verdict"), [(-0.8, "harms"), (0, "cannot_tell")])
def test_verdict_matches_negative_or_zero_planted_effect(run_rehearsal, effect, verdict):
    study = run_rehearsal(
        "all", "tasks=T1_hierarchical", "reps=8", f"rehearsal={{effect: {effect}}}"
    )
    assert read_single_comparison(study)["verdict"] == verdict


def test_scores_match_planted_soundness_on_all_shipped_tasks(run_rehearsal):
    study = run_rehearsal("all", "tasks=all", "reps=1", "rehearsal={effect: 1}")
    assert_scores_match_planted_soundness(study, 24)


def test_rehearsal_runs_in_pymc_5_environment(run_rehearsal):
    environment_setting = "agent_env=envs/agent-pymc5.txt"
    study = run_rehearsal(
        "scores", "tasks=T1_hierarchical", "reps=1", "rehearsal={effect: 1}", environment_setting
    )
    assert_scores_match_planted_soundness(study, 2)
    record = study.read_result_json("runs/T1_hierarchical/no_skill/rep0/run.json")
    assert record["attempt"]["versions"]["pymc"].startswith("5.")
