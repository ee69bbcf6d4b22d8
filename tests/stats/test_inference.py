from math import inf
from statistics import NormalDist

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats as scipy_stats

from skillbench.formatting.verdicts import (
    ComparisonFormatter,
    describe_unmet_requirement,
    is_obscured_by_unknown_scores,
)
from skillbench.stats import (
    Difference,
    IncompleteDifference,
    UnknownScore,
    apply_holm_correction,
    infer,
)
from skillbench.stats.sequential import adjust_p_for_interim_checks, compute_pocock_level

FORMATTER = ComparisonFormatter("B", "A")


def infer_difference(tasks, scale=(0, 20), **options):
    return infer([Difference(tasks, scale, **options)])[0]


def test_manual_example_uses_released_api():
    scores = {"easy": ([17, 18, 16], [19, 20, 19]), "hard": ([4, 9, 6], [12, 10, 14])}
    [result] = infer([Difference(scores.values(), scale=(0, 20))], alpha=0.05)
    assert (result.verdict(), result.p) == ("helps", 0.005)
    assert result.interval[0] < 4 < result.interval[1]


def test_helps_satisfies_no_worse_only_if_interval_excludes_mean_loss():
    small, large = (infer_difference([([15] * reps, [16] * reps)] * 5) for reps in (3, 20))
    small_verdicts = small.list_satisfied_verdicts(2)
    large_verdicts = large.list_satisfied_verdicts(2)
    assert small_verdicts == small.list_satisfied_verdicts() == ("helps",)
    assert large_verdicts == large.list_satisfied_verdicts() == ("helps", "no_worse")
    assert "rare failures" in describe_unmet_requirement(small_verdicts, ["no_worse"], "")
    assert describe_unmet_requirement(small_verdicts, ["helps"], "") is None
    assert describe_unmet_requirement(large_verdicts, ["no_worse"], "") is None
    assert small.can_stop_early() is True
    assert small.can_stop_early(2) is False
    assert large.can_stop_early(2) is True
    assert "not within the margin of 2" in FORMATTER.describe_worst_case(small, 2)


def test_higher_pass_rate_satisfies_no_worse():
    result = infer_difference([([0], [1])] * 6, None)
    assert result.list_satisfied_verdicts() == ("helps", "no_worse")


def test_harm_within_margin_does_not_satisfy_no_worse():
    assert infer_difference([([16] * 40, [15] * 40)] * 5).list_satisfied_verdicts(2) == ("harms",)


def test_verdict_is_cannot_tell_when_ranks_contradict_mean():
    result = infer_difference([([15] * 40, [16] * 30 + [0] * 10)] * 5)
    assert result.verdict(2) == "cannot_tell"
    assert "Its mean is worse" in FORMATTER.list_qualifications(result, 2)[0]


def test_verdict_is_never_no_worse_on_unbounded_scale():
    tasks = np.random.default_rng(0).normal(size=(50, 2, 3)).tolist()
    assert infer_difference(tasks, None).verdict(margin=100) == "cannot_tell"
    assert infer_difference([([1] * 3, [1] * 3)] * 5, (0, inf)).interval == (-inf, inf)


@pytest.mark.parametrize(
    ("score", "scale", "scale_width"), [(1, None, 1), (0, None, 1), (20, (0, 20), 20)]
)
def test_identical_scores_give_nonzero_interval_width(score, scale, scale_width):
    result = infer_difference([([score] * 3, [score] * 3)] * 5, scale)
    half_width = scale_width * (1 - scipy_stats.binomtest(15, 15).proportion_ci().low)
    assert result.interval == pytest.approx((-half_width, half_width), rel=0.01)
    assert result.verdict(margin=0.1 * scale_width) == "cannot_tell"
    assert result.verdict(margin=0.25 * scale_width) == "no_worse"


@pytest.mark.parametrize(
    ("unknown_score", "scale", "is_robust"),
    [
        (UnknownScore(15, 18, 15), (0, 20), True),
        (UnknownScore(15, 18), None, True),
        (UnknownScore(), (0, 20), False),
        (UnknownScore(), None, False),
    ],
)
def test_verdict_is_robust_only_if_unknown_scores_cannot_change_it(unknown_score, scale, is_robust):
    tasks = [([14, 14, 14], [16, 16, 16])] * 3 + [([14, 14, 14], [16, 16, unknown_score])] * 2
    difference = IncompleteDifference(tasks, scale)
    [result] = infer([difference])
    [new_tasks_result] = infer([difference.generalize_to_new_tasks()])
    assert result.is_verdict_robust() == result.can_stop_early() == is_robust
    assert (result.verdict() == "helps") == is_robust
    assert is_obscured_by_unknown_scores(result, None) != is_robust
    assert new_tasks_result.p >= result.p
    assert new_tasks_result.interval[0] <= difference.delta <= new_tasks_result.interval[1]


def test_robust_verdict_equals_verdict_on_complete_scores():
    rng = np.random.default_rng(0)
    robust_verdicts = set()
    for _ in range(60):
        tasks = rng.binomial(10, [[0.5], [rng.uniform(0.1, 0.9)]], (6, 2, 4)).tolist()
        masked_tasks = [
            [[UnknownScore() if rng.random() < 0.04 else score for score in arm] for arm in task]
            for task in tasks
        ]
        [result] = infer([IncompleteDifference(masked_tasks, (0, 10), lower_is_better=True)])
        if result.is_verdict_robust(3):
            robust_verdicts.add(result.verdict(3))
            expected = infer_difference(tasks, (0, 10), lower_is_better=True).verdict(3)
            assert result.verdict(3) == expected
    assert robust_verdicts >= {"helps", "harms", "no_worse"}


def test_holm_correction_matches_worked_example():
    assert apply_holm_correction([0.04, 0.01, 0.5, 0.011]) == pytest.approx([0.08, 0.04, 0.5, 0.04])


@pytest.mark.parametrize("max_reps", [3, 8, 40])
def test_pocock_level_gives_overall_alpha_on_random_walks(max_reps):
    walks = np.random.default_rng(0).normal(size=(100_000, max_reps)).cumsum(axis=1)
    max_z = np.abs(walks / np.sqrt(np.arange(1, max_reps + 1)))[:, 1:].max(axis=1)
    level = compute_pocock_level(0.05, max_reps)
    assert np.mean(max_z > -NormalDist().inv_cdf(level / 2)) == pytest.approx(0.05, abs=0.002)
    assert adjust_p_for_interim_checks(level, max_reps) == pytest.approx(0.05)


@settings(max_examples=60)
@given(
    st.lists(st.tuples(st.integers(0, 14), st.integers(0, 3)), min_size=1, max_size=5),
    st.sampled_from([None, 8]),
)
def test_corrected_p_verdict_and_interval_are_consistent(discordant_counts, max_reps):
    differences = [
        Difference([([0], [1])] * gain_count + [([1], [0])] * loss_count + [([1], [1])] * 9)
        for gain_count, loss_count in discordant_counts
    ]
    for result in infer(differences, max_reps=max_reps):
        assert result.p >= result.difference.p
        assert (result.verdict() == "helps") == (result.p < 0.05) == (result.interval[0] > 0)
