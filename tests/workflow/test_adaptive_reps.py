"""A paid study with `adaptive_reps`, through the command line."""

import json
from collections import Counter

import pytest

from support.fake_api import API_KEY, create_script
from support.studies import StudyDriver, create_submission_call, has_skill

VALID_MODEL = "import pymc as pm\nwith pm.Model():\n    pm.Normal('y', observed=1)\n    pm.sample()"


@pytest.mark.slow
@pytest.mark.ci
def test_only_tasks_that_differed_are_repeated(tmp_path, api, minimal_environment, require_program):
    require_program("bwrap")
    study = StudyDriver.from_config(
        tmp_path, api, minimal_environment, 3, reps=3, adaptive_reps=True, judge_model=None
    )
    helped_tasks = {2, 3}

    def get_task_number(request):
        return int(json.dumps(request).partition("the mean of sample ")[2][0])

    def create_reply(request):
        is_helped = has_skill(request) and get_task_number(request) in helped_tasks
        return create_script(create_submission_call(VALID_MODEL if is_helped else "1"))(request)

    def count_paid_runs(*arguments):
        return Counter(map(get_task_number, study.run_and_list_paid_runs(*arguments)))

    api.agent = create_reply
    assert count_paid_runs("all") == {1: 2, 2: 6, 3: 6}
    assert "helps on the 2 tasks where scores differed" in study.last_output
    [comparison] = study.read_result_json("analysis/verdict.json")["comparisons"]
    assert (comparison["tied_tasks"], comparison["n_tasks"]) == (["U1"], 3)
    assert comparison["on_these_tasks"]["p"] == pytest.approx(2 / (2 * 6) ** 2)
    arms = "--a", "no_skill", "--b", "with_skill", "--scale", "0", "14"
    compared = study.run_command("compare", "--table", "results/analysis/runs.csv", *arms, "--json")
    assert json.loads(compared)["on_these_tasks"] == pytest.approx(comparison["on_these_tasks"])
    status = json.loads(study.run_command("status", "--json"))
    assert status["planned"] == 14
    assert json.loads(study.run_command("plan", "--json"))["runs_to_buy"] == 0

    assert not count_paid_runs("scores", "--config", "partial=true")
    scores = study.read_result_json("scores/scores.json")
    assert (len(scores["runs"]), scores["missing"]) == (14, [])

    request_count = len(api.requests)
    credentials = {"ANTHROPIC_API_KEY": None, "CLAUDE_CODE_OAUTH_TOKEN": API_KEY}
    output = study.run_workflow("scores", "--config", "reps=4", expect_success=False, **credentials)
    assert "was run with ANTHROPIC_API_KEY" in output
    assert len(api.requests) == request_count

    # After an edit, no run may follow the earlier allocation.
    study.write_file("SKILL.md", study.read_file("SKILL.md") + "\nBe good.")
    helped_tasks = {1}
    assert count_paid_runs("scores") == {1: 5, 2: 1, 3: 1}
