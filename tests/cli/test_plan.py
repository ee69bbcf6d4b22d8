"""The cost, duration and power that `skillbench plan` forecasts."""

import json
from pathlib import Path

import pytest

from skillbench.cli.main import main
from skillbench.store.upgrades import save_key_definitions
from skillbench.study.models import list_prices
from skillbench.workflow.allocation import compute_allocation_key
from skillbench.workflow.outputs import InterimCheck
from skillbench.workflow.session import create_checked_plan
from support.analyses import fabricate_constant_quality
from support.plans import PATHS, create_test_plan
from support.scores import MODEL, edit_scores
from support.stores import create_fake_attempt

SKILL = "---\nname: copy\ndescription: Copy\n---\nBe brief."
EVALS = [{"id": n, "prompt": f"Do {n}.", "expectations": ["A", "B", "C"]} for n in range(1, 8)]


@pytest.fixture
def run_plan(write_files, capsys):
    """A function that returns the output of `plan` on seven evals, with whitespace collapsed."""
    write_files(
        {
            "copy/SKILL.md": SKILL,
            "copy/evals/evals.json": json.dumps(EVALS),
            "config.yaml": "agent: claude\nskill: copy\ntasks: copy",
        }
    )

    def run_plan(arguments="", exit_code=0):
        assert main(["plan", *arguments.split()]) == exit_code
        return " ".join("".join(capsys.readouterr()).split())

    return run_plan


@pytest.fixture
def load_forecast(run_plan):
    return lambda arguments="": json.loads(run_plan(f"--json {arguments}"))


def store_first_rep(usd, **overrides):
    plan = create_test_plan(overrides)
    save_key_definitions(plan)
    for run in plan.list_gate_runs():
        create_fake_attempt(plan, run, usd)


def test_cost_follows_price_and_effort_of_each_arm(load_forecast):
    prices = list_prices()
    ratio = prices["claude-opus-5-6"].output / prices["claude-sonnet-5-6"].output
    arms = "{a:,b:{model:opus},c:{model:haiku},d:{effort:max},e:{model:mine}}".replace(":", ": ")
    with Path("config.yaml").open("a") as file:
        file.write(f"\nconditions: {arms}")
        file.write("\nprices: {mine: {input: 1, output: 5, cache_read: 0.05}}")
    usd = load_forecast()["run_usd_by_arm"]
    assert usd["b"] == pytest.approx(ratio * usd["a"])
    assert usd["e"] == pytest.approx(usd["a"] / 2)
    assert usd["c"] < usd["a"] / 10
    assert usd["d"] > usd["a"]


def test_total_includes_judge_review_and_simulated_user(load_forecast):
    default, opus = load_forecast(), load_forecast("--config judge_model=opus")
    parts = ("judge_usd", "review_usd", "user_usd")
    assert opus["usd"] == default["usd"]
    assert all(opus[part] > 10 * default[part] > 0 for part in parts)
    expected_total = opus["usd"] + sum(opus[part] for part in parts)
    assert opus["total_usd"] == pytest.approx(expected_total, abs=0.01)
    assert opus["budget_needed_usd"] > opus["total_usd"]


@pytest.mark.parametrize(
    ("stored_settings", "is_used"),
    [
        ({}, True),
        ({"confirm": "earlier"}, True),
        ({"model": "opus"}, False),
        ({"effort": "max"}, False),
        ({"tasks": ["T1_hierarchical"]}, False),
    ],
)
def test_stored_runs_predict_only_same_model_effort_and_tasks(
    load_forecast, stored_settings, is_used
):
    store_first_rep(1.5, **stored_settings)
    forecast = load_forecast()
    assert (forecast["run_usd_by_arm"]["with_skill"] == 1.5) is is_used
    assert ("guess" in forecast["basis"]["usd"]) is not is_used


def test_sd_ignores_scores_of_another_model(load_forecast):
    scores = fabricate_constant_quality(1, 1, tasks=1)
    edit_scores(scores, lambda run: run.rep == 0, standalone_cost_usd=9).save(PATHS.scores_file)
    settings = "--config outcome=cost tasks=T1_hierarchical"
    assert "stored" in load_forecast(f"{settings} model={MODEL}")["basis"]["sd"]
    assert "guess" in load_forecast(f"{settings} model=opus")["basis"]["sd"]


def test_duration_uses_concurrency_of_runner(load_forecast):
    forecasts = [load_forecast(f"--config runs_at_once={limit}") for limit in (2, "null", 20)]
    assert [forecast["runs_at_once"] for forecast in forecasts] == [2, 7, 7]
    assert forecasts[0]["seconds"] == pytest.approx(3.5 * forecasts[1]["seconds"], rel=0.01)


@pytest.mark.parametrize(
    ("arguments", "expected_effect", "expected_text"),
    [
        ("0.2", 0.2, "a gain of 20 points (of 100)"),
        ("20", 0.2, "a gain of 20 points (of 100)"),
        ("20%", 0.2, "a gain of 20 points (of 100)"),
        ("-0.2", 0.2, "a gain of 20 points (of 100)"),
        ("1", 1, "a gain of 100 points (of 100)"),
        ("1point", 0.01, "a gain of 1 point (of 100)"),
        ("2 --config tasks=T1_hierarchical", 2, "a gain of 2 points (of 14)"),
        ("$0.25 --config outcome=cost", 0.25, "a saving of $0.25 a run"),
        ("50% --usd 1 --config outcome=cost", 0.5, "a saving of $0.50 a run"),
        ("30s --config outcome=time", 30, "a saving of 30 seconds a run"),
        ("1 --config outcome=tries", 1, "a saving of 1 try a run"),
    ],
)
def test_effect_is_read_and_echoed_in_report_units(
    run_plan, load_forecast, arguments, expected_effect, expected_text
):
    assert load_forecast(f"--effect {arguments}")["effect"] == expected_effect
    assert f"to find {expected_text}" in run_plan(f"--effect {arguments}")


@pytest.mark.parametrize("arguments", ["--effect 120", "--effect $1", "--sd 0", "--sd nan"])
def test_amount_outside_scale_is_rejected(run_plan, arguments):
    assert run_plan(arguments, exit_code=2).startswith(f"skillbench: {arguments.split()[0]} ")


def test_requirement_equals_plan_with_those_reps(load_forecast):
    store_first_rep(0.5)
    needed = load_forecast("--effect 20 --sd 30")["needed_for_effect"]
    enough = load_forecast(f"--sd 0.3 --config reps={needed['reps']}")
    too_few = load_forecast(f"--sd 0.3 --config reps={needed['reps'] - 1}")
    assert (needed["runs"], needed["usd"]) == (enough["runs_planned"], enough["total_usd"])
    assert enough["smallest_detectable_effect"] <= 0.2 < too_few["smallest_detectable_effect"]


def test_huge_effect_is_flagged_and_impossible_one_is_not_promised(run_plan, load_forecast):
    output = run_plan()
    assert all(text in output for text in ("Only a huge effect", "--sd", "--effect"))
    assert "huge" not in run_plan("--config reps=10")
    assert load_forecast("--sd 50 --config reps=1")["smallest_detectable_effect"] is None
    assert "not even a gain of 100 points" in run_plan("--sd 50 --config reps=1")


def test_cost_outcome_is_in_dollars_without_no_worse(run_plan):
    output = run_plan("--config outcome=cost")
    assert "Detects a saving of $" in output
    assert "no_worse" not in output


def test_plan_counts_unscored_expectations_and_tasks_explains_them(run_plan, capsys):
    entries = (
        "{text: A, kind: skill_use, reason: It names the skill.}, {text: B, kind: unavailable}"
    )
    Path("review.yaml").write_text(f"copy-2: {{expectations: [{entries}]}}")
    output = run_plan()
    assert "19 of 21 are scored 1 set apart as needing the skill itself, in copy-2" in output
    assert "1 set apart as impossible to do or see here, in copy-2" in output
    assert main(["tasks", "copy-2"]) == 0
    assert "  A\n    Why: It names the skill." in capsys.readouterr().out


def test_adaptive_forecast_follows_first_rep_once_it_is_graded(run_plan, load_forecast):
    options = "--effect 20 --config adaptive_reps=true reps=4"
    forecast = load_forecast(options)
    assert (
        forecast["usd_at_cap"]
        >= forecast["runs_planned"] * create_test_plan().config.run_budget_usd
    )
    assert forecast["reps_needed"]

    plan = create_checked_plan(PATHS, {"agent": "claude"})
    InterimCheck(
        is_rehearsal=False,
        should_stop=False,
        first_scores={task: [1, 1] for task in plan.tasks},
        allocation_key=compute_allocation_key(plan),
    ).save(PATHS.get_interim_check_path(1))
    forecast = load_forecast(options)
    assert (forecast["runs_planned"], forecast["reps_needed"]) == (2 * len(plan.tasks), None)
    assert "Every task tied" in run_plan(options)
