import doctest
import importlib
import pkgutil
from fractions import Fraction
from itertools import combinations, product
from math import inf

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats as scipy_stats

import skillbench.stats
from skillbench.stats import Difference, infer
from skillbench.stats.permutation import ShiftThresholds
from skillbench.stats.ranks import compute_brunner_munzel_p, rank_within_tasks
from skillbench.stats.sample import StratifiedSample

SCORE_STRATEGIES = [
    st.sampled_from([0, 1]),
    st.integers(0, 20),
    st.sampled_from([0, 0.1, 0.2, 0.3, 1 / 3, 16.5]),
    st.floats(-1e6, 1e6).map(lambda score: round(score, 7)),
]


def make_tasks_strategy(max_task_count=8, max_rep_count=4):
    def make_strategy(score_strategy, rep_count):
        arm_strategy = st.lists(score_strategy, min_size=1, max_size=rep_count)
        return st.lists(st.tuples(arm_strategy, arm_strategy), min_size=1, max_size=max_task_count)

    return st.one_of(
        make_strategy(score_strategy, rep_count)
        for score_strategy in SCORE_STRATEGIES
        for rep_count in (1, max_rep_count)
    )


def enumerate_tail_probabilities(tasks):
    def list_permuted_deltas(scores_a, scores_b):
        pooled = [Fraction(score).limit_denominator(10**8) for score in scores_a + scores_b]
        # Reversed, so that the first combination is the observed assignment.
        sums_b = (sum(subset) for subset in combinations(pooled[::-1], len(scores_b)))
        return [sum_b / len(scores_b) - (sum(pooled) - sum_b) / len(scores_a) for sum_b in sums_b]

    totals = [sum(deltas) for deltas in product(*(list_permuted_deltas(*task) for task in tasks))]
    observed = totals[0]
    upper_count = sum(total >= observed for total in totals)
    lower_count = sum(total <= observed for total in totals)
    return np.array([upper_count, lower_count]) / len(totals)


def convert_to_ranks(scores_a, scores_b):
    ranks = (scipy_stats.rankdata(scores_a + scores_b) / len(scores_a + scores_b)).tolist()
    return ranks[: len(scores_a)], ranks[len(scores_a) :]


def test_doctests_pass():
    modules = pkgutil.walk_packages(skillbench.stats.__path__, "skillbench.stats.")
    module_names = ["skillbench.stats", *(module.name for module in modules)]
    results = [doctest.testmod(importlib.import_module(name)) for name in module_names]
    assert sum(result.attempted for result in results) > 10
    assert not any(result.failed for result in results)


def test_p_is_exact_for_published_pass_counts():
    pass_counts = [(3, 3), (3, 3), (0, 1), (2, 3), (1, 3)]
    difference = Difference(
        [[[1] * count + [0] * (3 - count) for count in task] for task in pass_counts]
    )
    assert difference.means == pytest.approx((0.6, 13 / 15))
    assert difference.p == 0.1
    assert infer([difference], 0.1)[0].verdict() == "cannot_tell"
    assert infer([difference], 0.11)[0].verdict() == "helps"


@given(make_tasks_strategy(max_task_count=3, max_rep_count=3))
def test_p_matches_enumeration_of_permutations_for_mean_and_ranks(tasks):
    difference = Difference(tasks)
    upper_tail, lower_tail = np.maximum(
        enumerate_tail_probabilities(tasks),
        enumerate_tail_probabilities([convert_to_ranks(*task) for task in tasks]),
    )
    oriented_tasks = tasks if difference.delta > 0 else [(b, a) for a, b in tasks]
    sample = StratifiedSample.from_tasks(oriented_tasks)
    one_sided_p = lower_tail if difference.delta < 0 else upper_tail
    if not difference.is_binary:
        one_sided_p = max(one_sided_p, compute_brunner_munzel_p(sample, rank_within_tasks(sample)))
    assert difference.p == pytest.approx(min(1, 2 * one_sided_p) if difference.delta else 1)


@given(make_tasks_strategy())
def test_win_probability_matches_enumeration_of_pairs(tasks):
    expected = np.mean([np.sign(np.subtract.outer(b, a)).mean() / 2 + 0.5 for a, b in tasks])
    assert Difference(tasks).win_probability == pytest.approx(expected)
    assert Difference(tasks, lower_is_better=True).win_probability == pytest.approx(1 - expected)


def test_brunner_munzel_p_matches_scipy():
    scores_a, scores_b = [10] * 11 + [11], [9] * 4 + [15] * 10
    expected = scipy_stats.brunnermunzel(scores_a, scores_b, alternative="less").pvalue
    sample = StratifiedSample.from_tasks([(scores_a, scores_b)])
    actual = compute_brunner_munzel_p(sample, rank_within_tasks(sample))
    assert actual == pytest.approx(expected, rel=0.01)


@given(make_tasks_strategy(), st.sampled_from([0.002, 0.05, 0.2, 0.9]), st.booleans())
def test_interval_contains_delta_and_new_tasks_p_is_not_smaller(tasks, alpha, is_bounded):
    scores = [score for task in tasks for arm in task for score in arm]
    original = Difference(tasks, (min(scores) - 1, max(scores)) if is_bounded else None)
    generalized = original.generalize_to_new_tasks()
    assert generalized.p >= original.p
    for difference in (original, generalized):
        low, high = difference.compute_interval(alpha)
        assert low <= difference.delta <= high
        assert low < high


@given(make_tasks_strategy(), st.sampled_from([None, 0.5, 1e6]))
def test_lower_is_better_gives_verdicts_of_negated_scores(tasks, margin):
    negated_tasks = [[[-score for score in arm] for arm in task] for task in tasks]
    [actual] = infer([Difference(tasks, (-1e6, 1e6), lower_is_better=True)])
    [expected] = infer([Difference(negated_tasks, (-1e6, 1e6))])
    assert actual.list_satisfied_verdicts(margin) == expected.list_satisfied_verdicts(margin)


@given(make_tasks_strategy(), st.randoms())
def test_difference_ignores_order_and_is_negated_by_swapping_arms(tasks, random):
    original = Difference(tasks)
    shuffled = Difference(
        [random.sample(arm, len(arm)) for arm in task] for task in random.sample(tasks, len(tasks))
    )
    swapped = Difference((b, a) for a, b in tasks)
    low, high = original.compute_interval(0.05)
    assert (shuffled.delta, shuffled.p) == (original.delta, original.p)
    assert shuffled.compute_interval(0.05) == (low, high)
    assert (swapped.delta, swapped.p) == (-original.delta, original.p)
    assert swapped.compute_interval(0.05) == (-high, -low)


@pytest.mark.parametrize("factor", [1e-9, 7, 1e9])
def test_difference_is_equivariant_under_affine_transformation(factor):
    scores = np.random.default_rng(0).normal(size=(6, 2, 3))
    original = Difference(scores.tolist())
    scaled = Difference(((scores + 5) * factor).tolist())
    assert scaled.p == original.p
    expected = original.compute_interval(0.05)
    assert np.divide(scaled.compute_interval(0.05), factor) == pytest.approx(expected)


@pytest.mark.parametrize(("task_count", "rep_count"), [(12, 1), (30, 3), (2000, 1), (1, 400)])
def test_p_and_interval_approximate_t_test_for_normal_scores(task_count, rep_count):
    scores_a, scores_b = np.random.default_rng(1).normal(size=(2, task_count, rep_count))
    if rep_count == 1:
        standard_error = scipy_stats.sem((scores_b - scores_a).ravel())
        degrees_of_freedom = task_count - 1
    else:
        variance = (scores_a.var(axis=1, ddof=1) + scores_b.var(axis=1, ddof=1)).sum() / rep_count
        standard_error = variance**0.5 / task_count
        degrees_of_freedom = task_count * (2 * rep_count - 2)
    scores_b += 2 * standard_error - (scores_b - scores_a).mean()
    difference = Difference(zip(scores_a.tolist(), scores_b.tolist(), strict=True))
    low, high = difference.compute_interval(0.05)
    assert difference.p > 2 * scipy_stats.t.sf(2, degrees_of_freedom) - 0.012
    expected_width = 2 * standard_error * scipy_stats.t.ppf(0.975, degrees_of_freedom)
    assert 0.95 < (high - low) / expected_width < 1.1


def test_shift_interval_bounds_are_rejection_boundaries():
    scores_a, scores_b = np.random.default_rng(2).normal(size=(2, 3, 3))
    scores_b += 1

    def compute_thresholds(shift, sign=1):
        tasks = zip((sign * scores_a).tolist(), (sign * (scores_b - shift)).tolist(), strict=True)
        return ShiftThresholds(StratifiedSample.from_tasks(list(tasks)))

    thresholds = compute_thresholds(0)
    low, high = thresholds.compute_interval(0.05, 2 * thresholds.upper_tail)
    rejections = [
        min(compute_thresholds(shift, sign).upper_tail for sign in (1, -1)) < 0.025
        for shift in (low - 1e-7, low + 1e-7, high - 1e-7, high + 1e-7)
    ]
    assert rejections == [True, False, False, True]


def test_outlier_tasks_are_permuted_instead_of_normally_approximated():
    noise = np.random.default_rng(3).normal(0, 1e-4, 3000)
    tasks = [([0], [delta]) for delta in [*(noise - noise.mean()), 10, 10.1, 9.9, 10.2]]
    upper_tail = ShiftThresholds(StratifiedSample.from_tasks(tasks)).upper_tail
    # Four gains have a tail probability of 1/16, which the noise halves. A z-test gives 0.046.
    assert upper_tail == pytest.approx(1 / 32, abs=0.006)


def test_five_tasks_cannot_be_significant_for_new_tasks():
    tasks = [([base, base + 1, base], [base + 9, base + 8, base + 8.5]) for base in range(5)]
    assert Difference(tasks).p < 0.001
    assert Difference(tasks).generalize_to_new_tasks().p == 0.0625
    assert Difference(tasks).generalize_to_new_tasks().compute_interval(0.05) == (-inf, inf)
    assert Difference(tasks, (0, 20)).generalize_to_new_tasks().compute_interval(0.05)[0] < 0


def test_p_is_one_for_rounding_error():
    assert Difference([([0.3], [0.1 + 0.2])] * 50).p == 1


def test_delta_weights_tasks_equally():
    assert Difference([([0] * 9, [1] * 9), ([1], [0, 1])]).delta == 0.25


@pytest.mark.parametrize("tasks", [[], [([], [1])], [([float("nan")], [1])]])
def test_difference_rejects_empty_or_non_finite_scores(tasks):
    with pytest.raises(ValueError, match=r"[Ss]core"):
        Difference(tasks)


def test_difference_rejects_scores_outside_scale():
    with pytest.raises(ValueError, match="scale"):
        Difference([([0], [21])], (0, 20))
