"""Workflows that stop: before the first job, on an error, at the budget, or by `stop_early`."""

import json
import re

import pytest

from support.fake_api import (
    API_KEY,
    ScriptedResponse,
    create_bash_call,
    create_error,
    create_judge_script,
    create_script,
)
from support.studies import StudyDriver, create_submission_call, has_skill


@pytest.fixture
def create_study(tmp_path, api, minimal_environment, require_program):
    """A function that writes a paid study, and returns its driver."""
    require_program("bwrap")

    def create_study(task_count=1, **config):
        return StudyDriver.from_config(tmp_path, api, minimal_environment, task_count, **config)

    return create_study


def get_error_message(output):
    """Return the single error line in `output`, which must contain no traceback."""
    assert "Traceback" not in output
    [line] = re.findall(r"^skillbench: (.*)", output, re.MULTILINE)
    return line


@pytest.mark.slow
@pytest.mark.ci
def test_no_job_starts_without_credential(create_study):
    study = create_study()
    output = study.run_workflow("all", expect_success=False, ANTHROPIC_API_KEY=None)
    assert "Set ANTHROPIC_API_KEY, or CLAUDE_CODE_OAUTH_TOKEN" in get_error_message(output)
    assert not list(study.directory.glob("results/**/*.log"))
    assert "run" in study.run_workflow("--dry-run", "all", ANTHROPIC_API_KEY=None)


@pytest.mark.slow
@pytest.mark.ci
def test_invalid_config_target_or_task_gives_one_line_error(create_study):
    study = create_study()
    assert 'Did you mean "reps"?' in get_error_message(
        study.run_workflow("all", "--config", "repz=2", expect_success=False)
    )
    output = study.run_workflow("results/runs/U1/no_skill/rep3/run.json", expect_success=False)
    assert "rep0 to rep2" in get_error_message(output)
    study.write_file("data/tasks/U1/rubric.yaml", "stepz: [One.]")
    assert "rubric.yaml" in get_error_message(study.run_workflow("all", expect_success=False))
    assert study.api.requests == []


@pytest.mark.slow
@pytest.mark.ci
def test_rejected_api_key_stops_workflow_immediately(create_study, api):
    study = create_study(task_count=5, api_retries=10)
    api.agent = lambda _: create_error(401, f"invalid key {API_KEY}")
    output = study.run_workflow("--keep-going", "all", expect_success=False)
    assert "ANTHROPIC_API_KEY was rejected" in get_error_message(output)
    assert len(api.list_requests("agent")) <= 2
    file_paths = [path for path in study.directory.rglob("*") if path.is_file()]
    assert not any(API_KEY.encode() in path.read_bytes() for path in file_paths)
    assert API_KEY not in output


@pytest.mark.slow
@pytest.mark.ci
def test_budget_stops_workflow_and_partial_analyses_finished_runs(create_study, api):
    study = create_study(task_count=2, budget_usd=9)
    api.agent = create_script(
        ScriptedResponse(create_submission_call(), {"output_tokens": 150_000})
    )
    assert len(study.run_and_list_paid_runs("--cores", "4", "all", expect_success=False)) == 4
    assert "Raise budget_usd" in get_error_message(study.last_output)
    assert 6 < json.loads(study.run_command("status", "--json"))["spent_usd"] < 6.5

    api.judge = lambda _: create_error(500)
    assert study.run_and_list_paid_runs("all", "--config", "partial=true") == []
    scores = study.read_result_json("scores/scores.json")
    assert (len(scores["runs"]), len(scores["missing"]), scores["instrument"]) == (4, 8, "static")
    assert "no result for 8 runs" in study.read_file("results/analysis/report.md")
    api.judge = create_judge_script(3)
    study.run_workflow("scores", "--config", "partial=true")
    assert study.read_result_json("scores/scores.json")["instrument"] == "judge"


@pytest.mark.slow
@pytest.mark.ci
def test_stop_early_pays_for_no_runs_after_decisive_interim_check(create_study, api):
    study = create_study(task_count=3, reps=6, stop_early=True, judge_model=None)
    valid_model = (
        "import pymc as pm\nwith pm.Model():\n    pm.Normal('y', observed=1)\n    pm.sample()"
    )
    api.agent = lambda request: create_script(
        create_submission_call(valid_model if has_skill(request) else "1")
    )(request)
    assert len(study.run_and_list_paid_runs("all")) == 12
    assert study.read_result_json("scores/scores.json")["blocks"] == 2
    assert study.read_result_json("analysis/verdict.json")["comparisons"][0]["verdict"] == "helps"
    assert study.run_and_list_paid_runs("all") == []
    assert "helps" in study.run_command("verdict", "--require", "helps", "no_worse")
    study.run_command("verdict", "--require", "harms", expect_success=False)
    study.run_workflow("scores", "--config", "partial=true")
    assert study.read_result_json("scores/scores.json")["missing"] == []

    # After an edit that makes the skill ineffective, the stored interim check must be stale.
    study.write_file("SKILL.md", "Be good.")
    assert "out of date" in study.run_command("verdict", "--require", "helps", expect_success=False)
    assert len(study.run_and_list_paid_runs("scores", "--config", "reps=3")) == 9 + 3
    assert study.read_result_json("scores/scores.json")["blocks"] == 3
    assert "out of date" in study.run_command("verdict", expect_success=False)


@pytest.mark.slow
@pytest.mark.ci
def test_environment_with_missing_interpreter_is_rebuilt_before_run(create_study, api):
    study = create_study(cache_dir=".cache")
    study.run_workflow("results/runs/U1/no_skill/rep0/run.json")
    [interpreter_path] = study.directory.glob(".cache/envs/*/venv/bin/python")
    interpreter_path.unlink()
    interpreter_path.symlink_to("/nowhere")
    api.agent = create_script(create_bash_call("python -c 'import sys; print(sys.prefix)'"))
    study.run_workflow("results/runs/U1/with_skill/rep0/run.json")
    assert api.list_tool_results() == ["/opt/env"]
