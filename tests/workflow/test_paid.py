"""`agent: claude` on shipped tasks and the real survey, with real sampling and a fake API."""

import json

import pytest

from skillbench.tasks.catalog import load_task
from support.fake_api import create_bash_call, create_script, create_tool_block
from support.studies import StudyDriver


@pytest.mark.slow
def test_single_run_target_and_then_all_pay_for_each_run_once(
    tmp_path, api, cache_dir, shared_directory, require_program
):
    require_program("bwrap")
    study = StudyDriver(tmp_path, api)
    config = {"agent": "claude", "tasks": ["T1_hierarchical", "T2_ordinal"], "reps": 1}
    directories = {"data_dir": str(shared_directory / "data"), "cache_dir": str(cache_dir)}
    study.write_file("config.yaml", json.dumps(config | directories))

    def respond_as_agent(request):
        is_survey_task = "satjob" in json.dumps(request["messages"][0])
        task = load_task("T2_ordinal" if is_survey_task else "T1_hierarchical")
        write_call = create_tool_block(
            "Write", file_path="/workspace/model.py", content=task.reference.read_text()
        )
        return create_script(write_call, create_bash_call("python model.py"))(request)

    api.agent = respond_as_agent
    assert (
        len(study.run_and_list_paid_runs("results/runs/T2_ordinal/with_skill/rep0/run.json")) == 3
    )
    assert len(study.run_and_list_paid_runs("all")) == 1
    scores = study.read_result_json("scores/scores.json")
    assert [scored_run["score"]["sound"] for scored_run in scores["runs"]] == [True] * 4
    assert (scores["instrument"], scores["design"]["simulated_data"]) == ("judge", [])
    assert study.read_file("results/data/gss_2022/gss_2022_clean.csv").count("\n") == 488
    assert "rehears" not in study.read_file("results/analysis/report.md").lower()
    study.run_workflow("--report", "report.html")
