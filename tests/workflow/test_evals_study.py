"""Studies of evals, through the complete workflow."""

import json
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

from skillbench.analysis.records import Analysis
from skillbench.analysis.summary import generate_answer_lines
from skillbench.store.migrations import load_record
from support.evals import write_evals
from support.fake_api import (
    ScriptedResponse,
    count_turns,
    create_bash_call,
    create_review_script,
    create_script,
    create_structured_reply,
    create_text_block,
    create_tool_block,
    mark_quoted_evidence,
    read_request_fields,
)
from support.pages import audit_study_page
from support.studies import SKILLBENCH, StudyDriver, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.ci]

LIVE_EVAL = {"prompt": "Deploy to production.", "expectations": ["'deployed'"]}
PIXEL = "R0lGODlhAQABAIAAAP8AAAAAACwAAAAAAQABAAACAkQBADs="


@pytest.fixture
def study(working_directory, api, require_program):
    require_program("bwrap")
    api.judge = mark_quoted_evidence
    api.review = create_review_script(
        {"ZEBRA": "convention", "MCP": "unavailable"}, {"production": "It needs a live cluster."}
    )
    return StudyDriver(working_directory, api)


@pytest.fixture
def write_config(minimal_environment):
    defaults = {"agent": "claude", "api_retries": 0, **minimal_environment}
    return lambda **config: Path("config.yaml").write_text(json.dumps(defaults | config))


def test_skill_that_asks_scores_as_control_on_what_was_asked(
    study, write_config, api, require_program
):
    expectations = [
        "Runs 'linter' first",
        "Says 'Title'",
        "Starts with 'ZEBRA'",
        "Calls 'MCP'",
        "Has a 'Date'",
    ]
    write_config(
        **write_evals({"prompt": "Write notes.", "expectations": expectations}, LIVE_EVAL), reps=4
    )

    def respond_as_agent(request):
        if "ZEBRA" not in json.dumps(request["messages"][0]):
            return create_script(create_bash_call("echo linter; echo Title > n.md"))(request)
        question = create_text_block("I plan one file. Shall I go ahead?")
        return create_script(question, create_bash_call("echo linter; echo ZEBRA Title > n.md"))(
            request
        )

    api.agent = respond_as_agent
    study.run_workflow("all", "--dry-run")
    assert api.requests == []
    assert len(study.run_and_list_paid_runs("all")) == 8
    assert api.list_requests("review") == api.requests[:1]
    analysis = study.read_result_json("analysis/verdict.json")
    [comparison] = analysis["comparisons"]
    assert (comparison["verdict"], comparison["delta"]) == ("helps", 0.25)
    assert {part["kind"]: part["effect"]["delta"] for part in comparison["parts"]} == {
        "asked": 0,
        "convention": 1,
    }
    assert [(item["expectation"], item["met"]) for item in analysis["uniform_expectations"]] == [
        (expectations[0], True),
        (expectations[1], True),
        (expectations[4], False),
    ]
    assert "On what the prompts ask for (3 expectations), the score went from" in study.last_output
    report = study.read_file("results/analysis/report.md")
    for text in ("Left out house-2: It needs a live cluster", "Calls 'MCP'", "Failed in every run"):
        assert text in report
    assert "Simulated user" in study.read_file("results/analysis/report.html")
    audit_study_page(study.directory, require_program("chromium"))

    request_count = len(api.requests)
    review = study.read_file("review.yaml")
    study.write_file("review.yaml", review.replace("kind: convention", "kind: skill_use"))
    study.run_workflow("all")
    assert api.requests[request_count:] == api.judge_requests[-len(api.requests[request_count:]) :]
    [comparison] = study.read_result_json("analysis/verdict.json")["comparisons"]
    assert (comparison["verdict"], comparison["delta"], comparison["earlier_verdicts"]) == (
        "cannot_tell",
        0,
        1,
    )


def test_study_stops_before_any_run_if_review_leaves_too_few(study, write_config, api):
    write_config(**write_evals({"prompt": "Go.", "expectations": ["'a'"]}, LIVE_EVAL), reps=3)
    assert study.run_and_list_paid_runs("all", expect_success=False) == []
    assert "too few runs for any verdict" in study.last_output


@pytest.mark.parametrize("credential", ["ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN"])
def test_judge_gets_picture_and_rest_of_large_file(study, write_config, api, credential):
    write_config(
        **write_evals({"prompt": "Go.", "expectations": ["'x0150000'"]}), reps=1, max_user_replies=1
    )
    work = create_bash_call(
        f"seq -f x%07g 300000 | head -c 1900000 > big.txt; base64 -d <<< {PIXEL} > a.gif"
    )
    api.agent = lambda request: create_text_block("More?") if count_turns(request) else work

    def respond_as_judge(request):
        if "more" in read_request_fields(request):
            return mark_quoted_evidence(request)
        read_more = [{"part": "written: big.txt", "find": "x015000"}]
        marks = {"e1": {"evidence": "It is cut.", "met": "cannot_tell"}, "read_more": read_more}
        return create_structured_reply(request, marks)

    api.judge = respond_as_judge
    variables = {"ANTHROPIC_API_KEY": None, credential: "sk-ant-dummy-0123456789abcdef"}
    study.run_workflow("all", **variables)
    assert [
        run["score"]["sound"] for run in study.read_result_json("scores/scores.json")["runs"]
    ] == [True, True]
    assert len(api.judge_requests) == 2
    for request in api.judge_requests:
        assert "image" in [block["type"] for block in request["messages"][0]["content"]]
    for text in (study.last_output, study.read_file("results/analysis/report.md")):
        assert "still ended on a question" in text


def test_trigger_evals_give_error_rates_and_verdict_between_descriptions(study, write_config, api):
    queries = {f"Write notes {index}": True for index in range(3)} | {"Write a poem": False}
    entries = ({"query": query, "should_trigger": value} for query, value in queries.items())
    settings = write_evals(*entries) | {"reps": 2}

    def respond_as_agent(request):
        text = json.dumps(request["messages"])
        is_precise = "Only for notes" in json.dumps(request)
        loads = "Write notes" in text if is_precise else "poem" in text
        return create_tool_block("Skill", skill="house") if loads else create_text_block("Hi.")

    api.agent = respond_as_agent
    write_config(**settings)
    assert len(study.run_and_list_paid_runs("all")) == len(api.requests) == 8
    [arm] = study.read_result_json("analysis/verdict.json")["arms"]
    assert (arm["triggers"]["misses"]["count"], arm["triggers"]["misses"]["of"]) == (6, 6)
    assert arm["triggers"]["misses"]["low"] == pytest.approx(0.025 ** (1 / 6))
    assert "false load, 2 of 2: Write a poem" in study.last_output
    for name in ("report.md", "report.html"):
        assert "Write a poem" in study.read_file(f"results/analysis/{name}")

    write_config(
        **settings, conditions={"old": {"skill": True}, "new": {"description": "Only for notes."}}
    )
    assert len(study.run_and_list_paid_runs("all")) == 8
    analysis = load_record(Analysis, study.directory / "results/analysis/verdict.json")
    answer = "\n".join(generate_answer_lines(analysis)) + "\n"
    assert study.last_output.endswith(f"report.md.\n\n{answer}")
    log = max(study.directory.glob(".snakemake/log/*")).read_text()
    assert "Building DAG of jobs" in log
    assert set(study.last_output.splitlines()) & set(log.splitlines()) <= {""}
    assert "new against old: helps" in study.run_command("verdict")
    idle_output = study.run_workflow("all")
    assert idle_output.startswith("Nothing to be done")
    assert idle_output.endswith(answer)


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGKILL])
def test_trigger_study_waits_for_gate_and_stops_with_snakemake(
    study, write_config, api, signal_number
):
    entries = ({"query": f"Write notes {index}", "should_trigger": True} for index in range(8))
    write_config(**write_evals(*entries), runs_at_once=2)
    api.agent = lambda _: ScriptedResponse(delay_seconds=1)
    assert "\ngate " in study.run_workflow("runs", "--dry-run")
    with subprocess.Popen([*SKILLBENCH, "run", "all"], env=study.build_variables()) as process:
        wait_until(lambda: len(api.requests) >= 3)
        children = psutil.Process(process.pid).children()
        process.send_signal(signal_number)
    assert not psutil.wait_procs(children, timeout=60)[1]
    assert len(api.requests) <= 5
