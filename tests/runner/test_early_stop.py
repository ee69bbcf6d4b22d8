"""Runs of trigger evals, with the real agent: their scores, and where they stop."""

import json
from pathlib import Path

import pytest

from skillbench.graders.registry import create_grader
from skillbench.grading.measuring import load_submission
from skillbench.runner.attempt import get_or_execute_run
from skillbench.study.run_id import RunId
from support.evals import SKILL_TEXT
from support.fake_api import create_bash_call, create_script, create_text_block, create_tool_block

LOAD = create_tool_block("Skill", skill="skills:house")
SLEEP = create_bash_call("sleep 100")
slow = (pytest.mark.slow, pytest.mark.ci)


@pytest.mark.parametrize(
    ("turns", "front_matter", "is_loaded", "expected_request_count"),
    [
        ([create_bash_call("ls"), LOAD, SLEEP], "", True, 2),
        (
            [create_tool_block("Skill", skill="skills:other"), create_bash_call("ls"), SLEEP],
            "",
            False,
            3,
        ),
        (
            [
                create_bash_call("ls /opt/agent/skills/house/SKILL.md"),
                create_bash_call("cd /opt/agent/skills && cat house/SKILL.md | head"),
                SLEEP,
            ],
            "",
            True,
            2,
        ),
        pytest.param([create_text_block("Hello.")], "", False, 1, marks=slow),
        pytest.param(
            [create_tool_block("Write", file_path="/workspace/a", content="a"), LOAD],
            "",
            False,
            1,
            marks=slow,
        ),
        pytest.param(
            [create_tool_block("Read", file_path="/opt/agent/skills/house/SKILL.md"), SLEEP],
            "",
            True,
            1,
            marks=slow,
        ),
        pytest.param([LOAD, SLEEP], "context: fork\n", True, 1, marks=slow),
    ],
)
def test_run_stops_once_load_is_settled(
    create_paid_plan, api, turns, front_matter, is_loaded, expected_request_count
):
    for name in ("house", "other"):
        Path(f"skills/{name}").mkdir(parents=True)
        text = SKILL_TEXT.replace("name: house\n", f"name: {name}\n{front_matter}")
        Path(f"skills/{name}/SKILL.md").write_text(text)
    Path("skills/house/t.json").write_text(
        json.dumps([{"query": "Notes?", "should_trigger": True}])
    )
    plan = create_paid_plan(skill="skills", tasks="skills/house/t.json", timeout_seconds=30)
    api.agent = create_script(*turns)
    record = get_or_execute_run(plan, RunId("house-trigger-1", "with_skill", 0))
    assert (record.attempt.outcome, record.attempt.cost_known) == ("completed", True)
    assert len(api.requests) == expected_request_count
    task = plan.tasks[record.task].task
    for should_trigger in (True, False):
        grader = create_grader(task.model_copy(update={"should_trigger": should_trigger}))
        score = grader.grade(load_submission(plan, record), {}, [])
        assert score.quality == (is_loaded == should_trigger)
