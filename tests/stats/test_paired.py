import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats as scipy_stats

from skillbench.stats import Difference, compute_bootstrap_interval, run_mcnemar_test


def make_pairs(a_only_count, b_only_count, both_count=0, neither_count=0):
    discordant_pairs = [(1, 0)] * a_only_count + [(0, 1)] * b_only_count
    return discordant_pairs + [(1, 1)] * both_count + [(0, 0)] * neither_count


def test_mcnemar_matches_reference_values_to_twelve_decimals():
    result = run_mcnemar_test(make_pairs(2, 12, both_count=40, neither_count=46))
    assert (result.both_success, result.a_only, result.b_only, result.both_fail) == (40, 2, 12, 46)
    assert (result.n, result.significant) == (100, True)
    assert (result.chi2, result.p_chi2, result.p_exact) == pytest.approx(
        (7.142857142857143, 0.007526315166457887, 0.012939453125), abs=1e-13
    )


@pytest.mark.parametrize(
    ("a_only_count", "b_only_count"),
    [(0, 1), (3, 3), (3, 4), (0, 167), (700, 800), (20_000, 20_500)],
)
def test_mcnemar_and_permutation_p_values_match_binomial_test(a_only_count, b_only_count):
    binomial_p = scipy_stats.binomtest(a_only_count, a_only_count + b_only_count).pvalue
    expected = pytest.approx(binomial_p, rel=1e-9, abs=0)
    assert run_mcnemar_test(make_pairs(a_only_count, b_only_count)).p_exact == expected
    pairs = make_pairs(a_only_count, b_only_count, both_count=5)
    assert Difference(([a], [b]) for a, b in pairs).p == expected


def test_mcnemar_p_is_one_without_discordant_pairs():
    result = run_mcnemar_test(make_pairs(0, 0, both_count=3))
    assert (result.chi2, result.p_chi2, result.p_exact) == (0, 1, 1)


@pytest.mark.parametrize("decimals", [0, 6])
def test_bootstrap_matches_scipy_and_depends_on_seed_but_not_order(decimals):
    values = np.random.default_rng(0).exponential(size=300).round(decimals)
    expected = scipy_stats.bootstrap([values], np.mean, method="percentile", rng=1)
    actual = compute_bootstrap_interval(values.tolist())
    assert (actual.low, actual.high) == pytest.approx(
        tuple(expected.confidence_interval), abs=0.008
    )
    assert actual == compute_bootstrap_interval(values[::-1].tolist())
    assert actual != compute_bootstrap_interval(values.tolist(), seed=1)


def assert_bootstrap_is_reflected(values):
    original = compute_bootstrap_interval(values, 200)
    negated = compute_bootstrap_interval([-value for value in values], 200)
    assert (negated.low, negated.high, negated.mean) == pytest.approx(
        (-original.high, -original.low, -original.mean)
    )


@given(st.lists(st.integers(-5, 5), min_size=1, max_size=30))
def test_bootstrap_interval_is_reflected_for_negated_values(values):
    assert_bootstrap_is_reflected(values)


def test_bootstrap_interval_is_reflected_for_symmetric_values():
    assert_bootstrap_is_reflected([1, -1])
