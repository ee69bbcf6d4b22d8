import pytest

from skillbench.analysis.records import Analysis
from skillbench.analysis.verdict import analyze_scores
from skillbench.cli.main import main
from skillbench.stats import apply_holm_correction
from support.analyses import (
    ARM,
    CERTAIN_GAIN,
    CONTROL,
    THREE_ARMS,
    is_arm_gate_run,
    is_treatment_run,
    list_run_keys,
    set_criterion_points,
    write_and_read_tables,
)
from support.scores import TASKS, edit_scores, fabricate_scores


@pytest.mark.parametrize(
    ("study_options", "verdict", "expected_text"),
    [
        (CERTAIN_GAIN, "helps", "pymc-modeling helps"),
        ({"baseline": 1, "effect": -1}, "harms", "pymc-modeling harms"),
        ({"baseline": 1, "effect": 0}, "cannot_tell", "shows no clear effect"),
        ({"baseline": 1, "effect": 0, "margin": 4}, "no_worse", "within the margin of 4 points"),
        (CERTAIN_GAIN | {"outcome": "sound"}, "helps", "from 0% to 100%"),
    ],
)
def test_analyze_scores_gives_expected_verdict_and_sentence(study_options, verdict, expected_text):
    analysis = analyze_scores(fabricate_scores(seed=1, **study_options))
    [comparison] = analysis.comparisons
    assert comparison.verdict == verdict
    assert expected_text in comparison.sentence
    assert "Nothing can be said about new tasks" in comparison.new_tasks_sentence
    control, arm = (result.means[analysis.outcome] for result in analysis.arms)
    assert comparison.delta == pytest.approx(arm - control)
    assert (analysis.notice, analysis.caveats, comparison.recovery) == ("", (), None)
    assert not comparison.only_style


def test_twelve_tasks_support_claim_about_new_tasks():
    [comparison] = analyze_scores(fabricate_scores(12, **CERTAIN_GAIN)).comparisons
    assert comparison.on_new_tasks.p == 2 / 2**12
    assert "expect it to do better" in comparison.new_tasks_sentence


def test_holm_correction_covers_arms_and_criteria():
    comparisons = analyze_scores(
        fabricate_scores(arms=THREE_ARMS, baseline=0.1, effect={ARM: 0.9})
    ).comparisons
    assert [comparison.verdict for comparison in comparisons] == ["helps", "cannot_tell"]
    primary_effects = [comparison.primary for comparison in comparisons]
    criterion_effects = [effect for comparison in comparisons for effect in comparison.criteria]
    for family in (primary_effects, criterion_effects):
        assert [effect.p for effect in family] == apply_holm_correction(
            [effect.p_unadjusted for effect in family]
        )
        for effect in family:
            assert effect.differs == (effect.p < 0.05)


def test_style_affects_verdict_only_when_outcome_includes_it():
    def analyze_style_gain(**design):
        scores = set_criterion_points(
            set_criterion_points(fabricate_scores(12, **design)), is_treatment_run, (5, 4, 4, 5)
        )
        return analyze_scores(scores).comparisons[0]

    default = analyze_style_gain()
    total = analyze_style_gain(outcome="total")
    assert (default.verdict, default.delta, default.only_style) == ("cannot_tell", 0, False)
    assert "expect it" not in default.new_tasks_sentence
    [secondary_total] = [effect for effect in default.secondary if effect.measure == "total"]
    assert (secondary_total.delta, secondary_total.label) == (2, "total including style")
    assert (total.verdict, total.only_style) == ("helps", True)
    assert "Quality stayed at 12" in total.style_sentence


def test_contamination_blocks_only_comparisons_with_affected_arm(tmp_path):
    scores = edit_scores(
        fabricate_scores(arms=THREE_ARMS, **CERTAIN_GAIN),
        is_arm_gate_run,
        contamination=("the skill is absent",),
    )
    blocked, other = analyze_scores(scores).comparisons
    assert (blocked.verdict, blocked.delta, blocked.on_these_tasks.p) == ("cannot_tell", None, None)
    assert "T1_hierarchical/with_skill/rep0: the skill is absent" in blocked.sentence
    assert other.verdict == "helps"
    assert other.primary.p == 2 * other.primary.p_unadjusted
    [row] = [row for row in write_and_read_tables(scores, tmp_path)["effects"] if row["arm"] == ARM]
    assert (row["delta"], row["note"]) == ("", blocked.sentence)
    arguments = ["compare", "--table", str(tmp_path / "runs.csv"), "--allow-graded", "--a", CONTROL]
    assert (main([*arguments, "--b", ARM]), main([*arguments, "--b", "placebo"])) == (2, 0)


def test_arm_results_summarize_cost_outcomes_and_trigger_rate():
    scores = edit_scores(
        fabricate_scores(native=[ARM], **CERTAIN_GAIN),
        cost_usd=0.5,
        standalone_cost_usd=0.75,
        skills_loaded=(),
        outcome="completed",
    )
    scores = edit_scores(
        scores, is_arm_gate_run, skills_loaded=("s",), outcome="budget", unchecked=("data",)
    )
    control, arm = analyze_scores(scores).arms
    assert (control.triggered, control.cost_per_sound_usd, control.sound.count) == (None, None, 0)
    assert (arm.cost_usd, arm.cost_per_sound_usd, arm.unchecked) == (7.5, 0.75, 1)
    assert arm.outcomes == {"budget": 1, "completed": 14}
    assert (arm.triggered.count, arm.triggered.of) == (1, 15)
    assert (arm.triggered.low, arm.triggered.high) == pytest.approx((0.0017, 0.3195), abs=1e-4)


DEGENERATE_STUDIES = {
    "one rep": fabricate_scores(reps=1),
    "one task": fabricate_scores(1),
    "one run an arm": fabricate_scores(1, reps=1, rehearsal=True),
    "one arm": fabricate_scores(arms=[CONTROL]),
    "all equal": set_criterion_points(
        edit_scores(fabricate_scores(), standalone_cost_usd=0, tries=0)
    ),
    "all zero": set_criterion_points(fabricate_scores(outcome="convergence"), points=(0, 0, 0, 0)),
    "a task missing": fabricate_scores(
        effect=0, missing=list_run_keys(TASKS[:1], [ARM]), rehearsal=True
    ),
    "an arm missing": fabricate_scores(
        missing=list_run_keys(TASKS, [ARM]), rehearsal=True, native=[ARM]
    ),
    "no runs": fabricate_scores(missing=list_run_keys(TASKS, [CONTROL, ARM])),
}


@pytest.mark.parametrize("case", DEGENERATE_STUDIES)
def test_degenerate_study_gives_no_claim_and_no_non_finite_value(tmp_path, case):
    analysis = analyze_scores(DEGENERATE_STUDIES[case])
    assert {comparison.verdict for comparison in analysis.comparisons} <= {"cannot_tell"}
    text = analysis.model_dump_json()
    assert Analysis.model_validate_json(text) == analysis
    assert "NaN" not in text
    assert "Infinity" not in text
    csv_tables = write_and_read_tables(DEGENERATE_STUDIES[case], tmp_path)
    cells = {cell for rows in csv_tables.values() for row in rows for cell in row.values()}
    assert cells.isdisjoint({"nan", "inf", "-inf", "None"})
