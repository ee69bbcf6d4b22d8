import numpy as np
import pytest

from skillbench.analysis.measures import RESOURCE_MEASURES, RunTable
from skillbench.analysis.resources import compute_effect_per_sound_answer
from skillbench.analysis.tables import write_tables
from skillbench.analysis.verdict import analyze_scores
from support.analyses import (
    ARM,
    analyze_first_comparison,
    fabricate_constant_quality,
    halve_arm_cost_and_time,
    is_treatment_run,
)
from support.scores import TASKS, edit_scores, fabricate_scores


@pytest.mark.parametrize(
    ("outcome", "expected_text"), [("cost", "cost of a run fell"), ("time", "time of a run fell")]
)
def test_verdict_is_helps_when_equal_answers_use_less_of_resource(tmp_path, outcome, expected_text):
    scores = halve_arm_cost_and_time(fabricate_constant_quality(1, 1, outcome=outcome))
    analysis = analyze_scores(scores)
    [comparison] = analysis.comparisons
    assert (comparison.meets, analysis.decided_by) == (("helps",), "cost")
    assert expected_text in comparison.sentence == comparison.cost_sentence
    assert comparison.on_these_tasks.high < 0
    assert "at the ceiling" in comparison.answers_sentence
    write_tables(scores, analysis, tmp_path)
    assert "score" not in (tmp_path / "runs.csv").read_text()


def test_verdict_is_harms_when_arm_needs_more_tries():
    scores = edit_scores(
        edit_scores(fabricate_constant_quality(1, 1, outcome="tries"), tries=1),
        is_treatment_run,
        tries=2,
    )
    assert analyze_first_comparison(scores).verdict == "harms"
    assert "tries in a run rose" in analyze_first_comparison(scores).sentence


@pytest.mark.parametrize("failed_rep_count", [1, 3, 5])
def test_verdict_is_cannot_tell_when_saving_comes_from_failures(failed_rep_count):
    scores = edit_scores(
        fabricate_constant_quality(1, 1, outcome="cost", tasks=12, reps=5), standalone_cost_usd=0.5
    )
    failure_fields = {"standalone_cost_usd": 0.01, "sound": False, "metrics": {"quality": 0}}
    comparison = analyze_first_comparison(
        edit_scores(
            scores,
            lambda run: is_treatment_run(run) and run.rep < failed_rep_count,
            **failure_fields,
        )
    )
    assert comparison.primary.differs
    assert comparison.meets == ("cannot_tell",)
    assert (
        f"worse answers ({60 - 12 * failed_rep_count} of 60 sound, against 60"
        in comparison.sentence
    )
    assert "expect it" not in comparison.new_tasks_sentence


def test_verdict_is_helps_when_saving_per_sound_answer_survives_one_failure():
    scores = halve_arm_cost_and_time(fabricate_constant_quality(1, 1, outcome="cost"))
    scores = edit_scores(
        scores,
        lambda run: is_treatment_run(run) and (run.task, run.rep) == (TASKS[0], 0),
        sound=False,
    )
    assert analyze_first_comparison(scores).verdict == "helps"


def test_saving_is_provisional_with_unverified_answers_or_missing_run():
    assert analyze_first_comparison(
        edit_scores(
            halve_arm_cost_and_time(fabricate_constant_quality(1, 1, outcome="cost")),
            is_treatment_run,
            sound=None,
        )
    ).provisional
    assert analyze_first_comparison(
        halve_arm_cost_and_time(
            fabricate_constant_quality(1, 1, outcome="cost", missing=[(TASKS[0], ARM, 0)])
        )
    ).provisional


@pytest.mark.parametrize(("unknown_usd", "provisional"), [(0.02, False), (None, True)])
def test_only_unknown_usd_part_of_inexact_charge_is_uncertain(unknown_usd, provisional):
    scores = edit_scores(
        edit_scores(
            fabricate_constant_quality(1, 1, outcome="cost"), is_treatment_run, cost_usd=0.2
        ),
        standalone_cost_usd=None,
        cost_known=False,
        unknown_usd=unknown_usd,
    )
    assert analyze_first_comparison(scores).provisional == provisional


def test_interval_per_sound_answer_covers_true_difference():
    # A run costs the same in both arms, and is sound 60% or 90% of the time.
    true_value = np.exp(-0.7 + 0.3**2 / 2) * (1 / 0.9 - 1 / 0.6)
    covered = []
    for seed in range(60):
        table = RunTable(fabricate_scores(baseline=0.6, effect=0.3, seed=seed))
        effect = compute_effect_per_sound_answer(
            table, RESOURCE_MEASURES["cost"], table.design.pairs[0]
        )
        if effect.low is not None:
            covered.append(effect.low <= true_value <= effect.high)
    assert len(covered) > 50
    assert np.mean(covered) > 0.85
