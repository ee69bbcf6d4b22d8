"""Cost comparisons use each run's standalone cost, or else say that they use the charge."""

import json

import pytest

from skillbench.analysis.verdict import analyze_scores
from skillbench.cli.main import main
from skillbench.workflow.forecast import Assumptions, compute_forecast
from support.analyses import (
    ARM,
    CONTROL,
    analyze_first_comparison,
    fabricate_constant_quality,
    is_arm_gate_run,
    is_treatment_run,
    write_and_read_tables,
)
from support.plans import create_test_plan
from support.scores import MODEL, TASKS, edit_scores

ORDER_WARNING = "depend on the order of the runs"


def fabricate_long_skill_scores(outcome="cost"):
    """Return a study whose arm costs more alone, but was charged less."""
    scores = edit_scores(
        fabricate_constant_quality(1, 1, outcome=outcome), standalone_cost_usd=0.25, cost_usd=0.13
    )
    return edit_scores(scores, is_treatment_run, standalone_cost_usd=0.36, cost_usd=0.07)


def compare_runs_table(directory, capsys, column):
    arguments = ["--table", str(directory / "runs.csv"), "--a", CONTROL, "--b", ARM]
    main(["compare", "--json", *arguments, "--score", column])
    output = capsys.readouterr().out
    return json.loads(output)["verdict"], ORDER_WARNING in output


@pytest.mark.parametrize("outcome", ["cost", "quality"])
def test_every_cost_comparison_uses_standalone_cost(outcome, tmp_path):
    scores = fabricate_long_skill_scores(outcome)
    analysis = analyze_scores(scores)
    [comparison] = analysis.comparisons
    arm = analysis.arms[1]
    assert analysis.cost_basis == "standalone"
    assert ("rose from $0.25" if outcome == "cost" else "44% more") in comparison.cost_sentence
    deltas = [comparison.resources[0].delta, comparison.per_sound[0].delta]
    assert deltas == pytest.approx([0.11, 0.11])
    assert [arm.means["cost_usd"], arm.cost_per_sound_usd] == pytest.approx([0.36, 0.36])
    assert arm.cost_usd == pytest.approx(15 * 0.07)
    assert ORDER_WARNING not in analysis.model_dump_json()
    tables = write_and_read_tables(scores, tmp_path)
    assert tables["summary"][-1]["cost_usd_mean"] == "0.36"
    assert {row["delta"] for row in tables["effects"] if row["measure"] == "cost_usd"} == {"0.11"}
    assert (tables["runs"][-1]["cost_usd"], tables["runs"][-1]["charged_usd"]) == ("0.36", "0.07")


def test_compare_reads_standalone_cost_and_warns_about_charge(tmp_path, capsys):
    write_and_read_tables(fabricate_long_skill_scores(), tmp_path)
    assert compare_runs_table(tmp_path, capsys, "cost_usd") == ("harms", False)
    assert compare_runs_table(tmp_path, capsys, "charged_usd") == ("helps", True)


@pytest.mark.parametrize("outcome", ["cost", "quality"])
def test_all_runs_use_charge_with_warning_if_one_lacks_standalone_cost(outcome, tmp_path, capsys):
    scores = edit_scores(
        fabricate_long_skill_scores(outcome), is_arm_gate_run, standalone_cost_usd=None
    )
    analysis = analyze_scores(scores)
    [comparison] = analysis.comparisons
    [caveat] = analysis.caveats
    assert (analysis.cost_basis, caveat.kind) == ("charged", "order_dependent_costs")
    assert comparison.resources[0].delta == pytest.approx(-0.06)
    assert ORDER_WARNING in comparison.cost_sentence
    assert ORDER_WARNING in comparison.resources[0].sentence
    assert ORDER_WARNING not in comparison.answers_sentence
    write_and_read_tables(scores, tmp_path)
    assert compare_runs_table(tmp_path, capsys, "cost_usd") == ("helps", True)


def test_incomplete_replies_leave_standalone_verdict_definite():
    analysis = analyze_scores(edit_scores(fabricate_long_skill_scores(), cost_known=False))
    assert analysis.comparisons[0].verdict == "harms"
    assert "The compared cost leaves it out" in analysis.caveats[0].message


def test_floating_point_error_between_identical_arms_gives_no_verdict():
    scores = edit_scores(fabricate_long_skill_scores(), standalone_cost_usd=0.1 + 0.2 + 0.3)
    scores = edit_scores(scores, is_treatment_run, standalone_cost_usd=0.3 + 0.2 + 0.1)
    assert analyze_first_comparison(scores).verdict == "cannot_tell"


@pytest.mark.parametrize(
    ("field", "expected_sd"), [("standalone_cost_usd", "$0.10"), ("cost_usd", "$0.02")]
)
def test_forecast_takes_sd_from_compared_cost(working_directory, field, expected_sd):
    plan = create_test_plan(
        {"agent": "claude", "outcome": "cost", "tasks": [TASKS[0]], "model": MODEL}
    )
    scores = fabricate_constant_quality(1, 1, tasks=1)
    for rep in range(3):
        standalone_usd = 0.1 * rep if field == "standalone_cost_usd" else None
        costs = {"standalone_cost_usd": standalone_usd, "cost_usd": 0.02 * rep}
        scores = edit_scores(scores, lambda run, rep=rep: run.rep == rep, **costs)
    scores.save(plan.paths.scores_file)
    basis = compute_forecast(plan, Assumptions(cores=2)).basis
    assert basis["sd"] == f"an SD of {expected_sd}, from stored paid runs"


@pytest.mark.parametrize(("outcome", "is_claimed"), [("completed", True), ("timeout", False)])
def test_reply_that_timeout_cut_short_is_no_saving(outcome, is_claimed):
    scores = edit_scores(
        fabricate_long_skill_scores(),
        is_treatment_run,
        outcome=outcome,
        standalone_cost_usd=0.01,
        unknown_usd=0.5,
        cost_known=False,
    )
    assert (analyze_scores(scores).comparisons[0].verdict == "helps") is is_claimed
