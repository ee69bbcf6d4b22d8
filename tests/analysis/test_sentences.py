import pytest

from skillbench.study.arms import ArmPair
from support.analyses import (
    ARM,
    CONTROL,
    analyze_first_comparison,
    fabricate_constant_quality,
    halve_arm_cost_and_time,
)


@pytest.mark.parametrize(
    ("control", "arm", "reps", "ceiling"),
    [(1, 1, 3, True), (0.9, 0.9, 3, False), (0.5, 0.5, 1, False), (1, 0.5, 3, False)],
)
def test_answers_sentence_reports_control_at_ceiling(control, arm, reps, ceiling):
    comparison = analyze_first_comparison(fabricate_constant_quality(control, arm, reps=reps))
    assert comparison.at_ceiling == ceiling
    assert ("could not have shown a gain" in comparison.answers_sentence) == ceiling


def test_sentences_report_cheaper_model_with_skill_as_no_worse():
    pairs = [ArmPair(control=CONTROL, arm=ARM, differs_by="both")]
    comparison = analyze_first_comparison(
        halve_arm_cost_and_time(fabricate_constant_quality(1, 1, margin=0.25, pairs=pairs))
    )
    assert comparison.verdict == "no_worse"
    assert "pymc-modeling (with_skill) is no worse" in comparison.answers_sentence
    assert "% less ($0." in comparison.cost_sentence
    assert [effect.unit for effect in comparison.resources] == ["usd", "tokens", "seconds", "tries"]
    assert all(effect.sentence.count("went from") == 2 for effect in comparison.resources)
    assert comparison.per_sound[0].delta == pytest.approx(comparison.resources[0].delta)


@pytest.mark.parametrize(("arm", "meets"), [(0.2, ("cannot_tell",)), (1, ("helps",))])
def test_sentences_claim_nothing_for_tasks_skipped_by_screen(arm, meets):
    comparison = analyze_first_comparison(
        fabricate_constant_quality(0.2, arm, tasks=8, margin=0.5, skipped=("a", "b"))
    )
    assert comparison.meets == meets
    assert "the 8 tasks that the screen kept" in comparison.sentence
    assert "2 tasks that the screen skipped, so no_worse is not given" in comparison.sentence
    assert "new tasks that the screen would keep" in comparison.new_tasks_sentence
