"""The answer: its opening, its length, its figures and the next step."""

import re
from itertools import product

import pytest

from skillbench.analysis.summary import generate_answer_lines
from skillbench.analysis.verdict import analyze_scores
from skillbench.cli.verdict import check_requirements
from skillbench.graders.records import UNIT_QUALITY_METRIC
from skillbench.study.arms import ArmPair
from support.analyses import (
    ARM,
    CONTROL,
    THREE_ARMS,
    analyze_first_comparison,
    fabricate_constant_quality,
    halve_arm_cost_and_time,
    is_arm_gate_run,
    is_treatment_run,
    write_and_read_tables,
)
from support.scores import TASKS, edit_scores, fabricate_scores

UNIT_SCALE = {"metrics": (UNIT_QUALITY_METRIC,)}
UNKNOWN = {"sound": None, "metrics": {"quality": 0}, "bounds": {"quality": (0, 1)}}


def fabricate_adaptive_scores():
    """Return 6 tasks, of which the skill fixes 3 and the other 3 tie in one rep."""
    scores = fabricate_constant_quality(0, 1, tasks=6, adaptive_reps=True)
    tied_tasks = list(scores.design.tasks)[3:]
    scores = edit_scores(scores, lambda run: run.task in tied_tasks, metrics={"quality": 0})
    runs = tuple(run for run in scores.runs if not (run.run.rep and run.run.task in tied_tasks))
    return scores.model_copy(update={"runs": runs})


STUDIES = {
    "helps": lambda: fabricate_scores(baseline=0, effect=1, rehearsal=True),
    "harms": lambda: fabricate_scores(baseline=1, effect=-1, margin=0.9, **UNIT_SCALE),
    "no_worse": lambda: fabricate_constant_quality(1, 1, margin=0.25),
    "three arms": lambda: fabricate_scores(arms=THREE_ARMS, stop_early=True, **UNIT_SCALE),
    "screen": lambda: fabricate_constant_quality(0, 1, skipped=("a", "b"), margin=0.1),
    "long label": lambda: fabricate_scores(outcome="total_without_best_practices", effect=0),
    "adaptive": fabricate_adaptive_scores,
    "confounded saving": lambda: halve_arm_cost_and_time(
        fabricate_scores(outcome="cost", baseline=1, effect=-1, **UNIT_SCALE)
    ),
    "unknown": lambda: edit_scores(
        fabricate_scores(**UNIT_SCALE), is_treatment_run, unchecked=("word " * 60,), **UNKNOWN
    ),
    "missing": lambda: fabricate_scores(
        missing=list(product(TASKS[1:], [ARM], range(3))), **UNIT_SCALE
    ),
    "contaminated": lambda: edit_scores(
        fabricate_scores(**UNIT_SCALE), is_arm_gate_run, contamination=("It had another skill.",)
    ),
}


@pytest.mark.parametrize("study_name", STUDIES)
def test_answer_opens_with_skill_name_and_has_short_sentences(study_name):
    analysis = analyze_scores(STUDIES[study_name]())
    for comparison in analysis.comparisons:
        assert comparison.answer[0].startswith("pymc-modeling ")
        assert ("rehearsal" in comparison.answer[0]) == analysis.rehearsal
        low, high = comparison.on_these_tasks.interval
        excludes_zero = low is not None and (low > 0 or high < 0)
        assert excludes_zero == (comparison.verdict in ("helps", "harms"))
        may_ship = comparison.verdict in ("helps", "no_worse") and not analysis.rehearsal
        assert comparison.next_step.startswith(("Ship", "You can ship")) == may_ship
    text = "\n".join(generate_answer_lines(analysis))
    assert max(len(sentence.split()) for sentence in re.split(r"(?<=\.) |\n", text)) <= 25


def test_answer_gives_both_scores_interval_and_cost():
    scores = edit_scores(fabricate_constant_quality(0.59, 1, tasks=3, reps=2), wall_seconds=9)
    scores = edit_scores(scores, standalone_cost_usd=0.015)
    comparison = analyze_first_comparison(
        edit_scores(scores, is_treatment_run, standalone_cost_usd=0.018)
    )
    headline, change, cost = comparison.answer
    assert headline == "pymc-modeling helps on these 3 tasks."
    assert re.fullmatch(r"Quality rose from 59% to 100% \(a gain of \d+ to \d+ points, .*", change)
    assert cost == "It cost 20% more ($0.018 a run, against $0.015), with no clear change in time."
    assert comparison.on_these_tasks.low < 0
    assert comparison.worst_case_sentence.startswith("Worst-case bound")


def test_answer_gives_no_figure_when_no_score_of_arm_is_known(tmp_path):
    scores = edit_scores(
        fabricate_constant_quality(1, 1, tasks=2, reps=1),
        is_treatment_run,
        unchecked=("Runs the linter",),
        **UNKNOWN,
    )
    comparison = analyze_first_comparison(scores)
    assert comparison.answer[0].endswith("2 runs could not be graded.")
    assert "Runs the linter" in comparison.answer[1]
    assert "anything from -100 to 0 points" in comparison.answer[2]
    assert [(task.arm_mean, task.delta, task.arm_range) for task in comparison.tasks] == [
        (None, None, (0, 1))
    ] * 2
    tables = write_and_read_tables(scores, tmp_path)
    assert {row["quality_mean"] for row in tables["summary"] if row["condition"] == ARM} == {"NA"}
    quality_rows = [row for row in tables["effects"] if row["measure"] == "quality"]
    assert {(row["control_mean"], row["arm_mean"], row["delta"]) for row in quality_rows} == {
        ("1", "NA", "NA")
    }


def test_answer_gives_range_when_one_score_is_unknown():
    scores = edit_scores(fabricate_constant_quality(0.2, 1), is_arm_gate_run, **UNKNOWN)
    assert "from 20% to 93%-100%" in analyze_first_comparison(scores).answer[1]


def test_answer_under_adaptive_reps_counts_tied_tasks():
    analysis = analyze_scores(fabricate_adaptive_scores())
    [comparison] = analysis.comparisons
    assert comparison.answer[0] == "pymc-modeling helps on the 3 tasks where scores differed."
    assert "3 tied tasks as unchanged, quality rose from 0% to 50%" in comparison.answer[1]
    assert comparison.on_these_tasks.p == pytest.approx(2 / (2 * 6) ** 3)
    assert (len(comparison.tied_tasks), comparison.first_round.delta) == (3, 0.5)
    assert "adaptive_reps" in [caveat.kind for caveat in analysis.caveats]


def test_answer_names_arms_and_models_when_both_differ():
    scores = fabricate_constant_quality(
        0, 1, pairs=[ArmPair(control=CONTROL, arm=ARM, differs_by="both")]
    )
    control, arm = scores.design.arms
    arms = control, arm.model_copy(update={"model": "haiku"})
    design = scores.design.model_copy(update={"arms": arms})
    assert analyze_first_comparison(scores.model_copy(update={"design": design})).answer[0] == (
        "pymc-modeling (with_skill, haiku) helps on these 5 tasks, compared with no_skill "
        "(claude-sonnet-4-6)."
    )


def test_require_no_worse_without_margin_advises_setting_it(capsys):
    analysis = analyze_scores(fabricate_constant_quality(0.5, 0.6))
    assert check_requirements(analysis, ["no_worse"], False) == 1
    assert "Set `margin`" in capsys.readouterr().err


def test_placebo_is_named_and_never_recommended():
    scores = fabricate_constant_quality(0, 1)
    control, arm = scores.design.arms
    arms = control, arm.model_copy(update={"is_placebo": True, "skill_names": ()})
    design = scores.design.model_copy(update={"arms": arms})
    comparison = analyze_first_comparison(scores.model_copy(update={"design": design}))
    assert comparison.answer[0].startswith("with_skill (a placebo) helps")
    assert comparison.next_step.startswith("There is nothing to ship")


def test_answer_gives_no_change_in_cost_when_replies_broke_off():
    scores = edit_scores(
        fabricate_constant_quality(0, 1),
        is_treatment_run,
        outcome="timeout",
        standalone_cost_usd=0.1,
        unknown_usd=5,
    )
    assert "The change in cost is unknown" in analyze_first_comparison(scores).answer[-1]
