import numpy as np
import pytest
from scipy import stats as scipy_stats

from skillbench.stats.descriptive import (
    EffectSize,
    compute_clopper_pearson_interval,
    compute_cohens_d,
    compute_newcombe_interval,
    compute_t_interval,
)


def test_cohens_d_interval_inverts_noncentral_t():
    scores_a, scores_b = [14, 16, 17], [17, 18, 20, 19]
    size = compute_cohens_d(scores_a, scores_b)
    t_test = scipy_stats.ttest_ind(scores_b, scores_a)
    error_factor = (1 / 3 + 1 / 4) ** 0.5
    assert size.d == pytest.approx(t_test.statistic * error_factor)
    assert size.g == pytest.approx(size.d * 0.8408, rel=1e-4)  # Hedges 1981, table 2
    noncentralities = [size.low / error_factor, size.high / error_factor]
    assert scipy_stats.nct.cdf(t_test.statistic, 5, noncentralities) == pytest.approx(
        [0.975, 0.025]
    )
    expected_interval = tuple(t_test.confidence_interval())
    assert compute_t_interval(scores_a, scores_b, 0.05) == pytest.approx(expected_interval)


@pytest.mark.parametrize(
    ("scores_a", "scores_b"), [([5, 5], [3, 3]), ([1], [2]), ([0.1] * 3, [0.1] * 3)]
)
def test_cohens_d_and_t_interval_are_none_without_variance(scores_a, scores_b):
    assert compute_cohens_d(scores_a, scores_b) is None
    assert compute_t_interval(scores_a, scores_b, 0.05) is None


@pytest.mark.parametrize("delta", [1e3, 1e9])
def test_cohens_d_interval_is_chi_square_interval_for_large_d(delta):
    size = compute_cohens_d([1, 2, 3], [delta + 1, delta + 2, delta + 3])
    expected = delta * np.sqrt(scipy_stats.chi2.ppf([0.025, 0.975], 4) / 4)
    assert [size.low, size.high] == pytest.approx(expected, rel=1e-3)


def test_effect_size_magnitude_uses_conventional_thresholds():
    magnitudes = [EffectSize(d, 0, 0, 0).magnitude for d in (0.19, -0.2, 0.49, 0.5, 0.79, -0.8)]
    assert magnitudes == ["negligible", "small", "small", "medium", "medium", "large"]


def test_newcombe_interval_matches_first_published_example():
    scores_a, scores_b = [1] * 48 + [0] * 32, [1] * 56 + [0] * 14
    interval = compute_newcombe_interval(scores_a, scores_b, 0.05)
    assert interval == pytest.approx((0.0524, 0.3339), abs=1e-4)


@pytest.mark.parametrize("success_count", [0, 4, 15])
def test_clopper_pearson_interval_matches_scipy(success_count):
    expected = tuple(scipy_stats.binomtest(success_count, 15).proportion_ci())
    assert compute_clopper_pearson_interval(success_count, 15, 0.05) == pytest.approx(expected)
