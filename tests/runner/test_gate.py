"""Each gate check, made to fail through the behaviour of the agent or the API."""

import itertools
import json
from contextlib import chdir

import pytest

from skillbench.graders.posterior.grader import PosteriorGrader
from skillbench.grading.measuring import measure_run
from skillbench.runner.attempt import get_or_execute_run
from skillbench.runner.gate import format_gate_failure, format_gate_result
from skillbench.workflow.session import create_checked_plan
from skillbench.workflow.summaries import evaluate_gate
from support.fake_api import (
    API_KEY,
    FakeApi,
    ScriptedResponse,
    create_bash_call,
    create_script,
    create_tool_block,
)
from support.plans import PATHS
from support.studies import StudyDriver, create_submission_call, has_skill

pytestmark = [pytest.mark.slow, pytest.mark.ci, pytest.mark.xdist_group("gate")]
UNIQUE_TIMEOUTS_SECONDS = itertools.count(600)


def get_failures(gate):
    """Return the joined problems of each failed check of `gate`, by check name."""
    return {
        check.name: " ".join(check.problems.values()) for check in gate.checks if not check.passed
    }


@pytest.fixture(scope="module")
def study(tmp_path_factory, minimal_environment, require_program):
    require_program("bwrap")
    api = FakeApi()
    yield StudyDriver.from_config(tmp_path_factory.mktemp("gate"), api, minimal_environment)
    api.close()


@pytest.fixture
def run_gate(study, monkeypatch):
    """A function that executes the gate's runs with a scripted model, and returns the result."""
    monkeypatch.setenv("ANTHROPIC_BASE_URL", study.api.url)
    monkeypatch.setenv("ANTHROPIC_API_KEY", API_KEY)
    # The timeout is in the run key but not in the measurement key, so each test gets new runs
    # while equal submissions are measured once.
    timeout_seconds = next(UNIQUE_TIMEOUTS_SECONDS)

    def execute_and_evaluate(script, **config):
        study.api.agent = script
        with chdir(study.directory):
            plan = create_checked_plan(PATHS, config | {"timeout_seconds": timeout_seconds})
            for run in plan.list_gate_runs():
                get_or_execute_run(plan, run)
                measure_run(plan, run)
            gate = evaluate_gate(plan)
        assert len(gate.checks) == 7
        message = format_gate_result(gate) if gate.passed else format_gate_failure(gate)
        assert not any(check.name in message for check in gate.checks)
        assert gate.passed is (not get_failures(gate) or gate.accepted)
        return gate

    return execute_and_evaluate


def test_gate_passes_with_every_type_of_arm(study, run_gate):
    study.write_file("long.md", "Some more advice, of no great use to anybody.\n" * 400)
    arms = {
        "long": {"skill": "long.md"},
        "again": {"skill": "long.md"},
        "bare": {},
        "placebo": {"skill": "long.md", "placebo": True},
        "ablated": {"without": "Priors"},
        "native": {"delivery": "native"},
        "small": {"skill": "long.md", "model": "haiku"},
    }

    def load_native_skill_and_submit(request):
        turns = [create_submission_call()]
        if "skills:careful-modeller" in json.dumps(request):
            turns.insert(0, create_tool_block("Skill", skill="careful-modeller"))
        return create_script(*turns)(request)

    assert get_failures(run_gate(load_native_skill_and_submit, conditions=arms)) == {}


def test_gate_fails_when_no_run_completes(run_gate):
    extra_turn = create_bash_call("true")
    script = create_script(create_submission_call(), extra_turn, extra_turn)
    failures = get_failures(run_gate(script, max_turns=2))
    assert list(failures) == ["completed_with_sane_tokens"]
    assert "turn_limit" in failures["completed_with_sane_tokens"]


def test_gate_fails_when_api_reports_no_tokens(run_gate):
    zero_usage = {"input_tokens": 0, "output_tokens": 0}
    script = create_script(
        ScriptedResponse(create_submission_call(), zero_usage), ScriptedResponse(usage=zero_usage)
    )
    assert list(get_failures(run_gate(script))) == ["completed_with_sane_tokens"]


@pytest.mark.parametrize(
    "added_tokens", [0, pytest.param(30_000, marks=[pytest.mark.slow, pytest.mark.ci])]
)
def test_gate_fails_when_added_tokens_do_not_match_skill_size(study, run_gate, added_tokens):
    study.write_file("long.md", "You should simulate from the prior, and then again.\n" * 350)

    def submit_with_usage(request):
        usage = {"input_tokens": 5000 + (added_tokens if has_skill(request) else 0)}
        return create_script(ScriptedResponse(create_submission_call(), usage))(request)

    failures = get_failures(run_gate(submit_with_usage, skill="long.md"))
    assert list(failures) == ["completed_with_sane_tokens"]
    assert f"{added_tokens:+,} tokens against no_skill" in failures["completed_with_sane_tokens"]


def test_gate_fails_when_agent_calls_unavailable_skill_tool(run_gate):
    script = create_script(create_tool_block("Skill", skill="pymc"), create_submission_call())
    failures = get_failures(run_gate(script))
    assert list(failures) == ["no_skill_tool"]
    assert "it called the Skill tool" in failures["no_skill_tool"]


def test_gate_passes_when_only_one_arm_fails(run_gate):
    def submit_only_with_skill(request):
        turns = [create_submission_call()] if has_skill(request) else []
        return create_script(*turns)(request)

    gate = run_gate(submit_only_with_skill)
    assert get_failures(gate) == {}
    problems = {check.name: check.problems for check in gate.checks}
    assert problems["posterior_saved"] == {"U1/no_skill/rep0": "there is no results.nc"}


def test_accept_gate_reuses_runs_when_every_arm_fails(study, run_gate):
    gate = run_gate(create_script())
    assert get_failures(gate)["tools_used"].startswith("0 tool calls in 1 turn")
    assert "`accept_gate`" in format_gate_failure(gate)
    request_count = len(study.api.requests)
    assert run_gate(create_script(), accept_gate=True).passed is True
    assert len(study.api.requests) == request_count


def test_gate_fails_when_model_script_is_missing(run_gate):
    gate = run_gate(create_script(create_submission_call(next_command="rm model.py")))
    assert "there is no model.py" in get_failures(gate)["model_produced"]


def test_gate_fails_when_posterior_is_unreadable(run_gate):
    gate = run_gate(create_script(create_submission_call(next_command="echo junk > results.nc")))
    assert list(get_failures(gate)) == ["posterior_saved"]


def test_gate_fails_when_grader_raises(run_gate, monkeypatch):
    monkeypatch.setattr(PosteriorGrader, "grade", lambda *_: 1 / 0)
    assert list(get_failures(run_gate(create_script(create_submission_call())))) == ["scorer_ran"]


def test_gate_fails_on_foreign_files_in_one_arm_despite_accept_gate(run_gate):
    def add_config_files_with_skill(request):
        turns = [create_submission_call()]
        if has_skill(request):
            turns.append(create_bash_call("mkdir hooks .claude-plugin; touch CLAUDE.md"))
        return create_script(*turns)(request)

    gate = run_gate(add_config_files_with_skill, accept_gate=True)
    assert not gate.passed
    failures = get_failures(gate)
    assert list(failures) == ["nothing_foreign"]
    assert ".claude-plugin, CLAUDE.md, hooks" in failures["nothing_foreign"]
