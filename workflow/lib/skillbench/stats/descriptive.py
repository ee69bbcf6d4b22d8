"""Effect sizes and confidence intervals for one task or one proportion."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import exp, fsum, hypot, isfinite, lgamma, sqrt
from statistics import fmean
from typing import Literal

from scipy.special import betaincinv, nctdtrinc, ndtri, stdtrit

from skillbench.stats.sample import RELATIVE_TOLERANCE

# SciPy's noncentral t slows down above this statistic, and eventually does not terminate.
MAX_T_STATISTIC = 500


@dataclass(frozen=True)
class EffectSize:
    """Cohen's `d`, its confidence interval from `low` to `high`, and Hedges' `g`."""

    d: float
    low: float
    high: float
    g: float

    @property
    def magnitude(self) -> Literal["negligible", "small", "medium", "large"]:
        """The conventional category of `abs(d)`, with thresholds at 0.2, 0.5 and 0.8."""
        absolute_d = round(abs(self.d), 12)
        if absolute_d < 0.5:
            return "negligible" if absolute_d < 0.2 else "small"
        return "medium" if absolute_d < 0.8 else "large"


def compute_pooled_sd(scores_a: Sequence[float], scores_b: Sequence[float]) -> float | None:
    """Return the pooled standard deviation, or None if the scores vary within neither arm."""
    means = fmean(scores_a), fmean(scores_b)
    sum_of_squares = fsum(
        (score - mean) ** 2
        for scores, mean in zip((scores_a, scores_b), means, strict=True)
        for score in scores
    )
    if sqrt(sum_of_squares) <= RELATIVE_TOLERANCE * max(map(abs, means)):
        return None
    return sqrt(sum_of_squares / (len(scores_a) + len(scores_b) - 2))


def compute_cohens_d(
    scores_a: Sequence[float], scores_b: Sequence[float], alpha: float = 0.05
) -> EffectSize | None:
    """Compute B minus A in pooled SDs, with the noncentral t interval and Hedges' g (Hedges 1981).

    Return None if the pooled SD is 0 or has fewer than two degrees of freedom.

    >>> size = compute_cohens_d([1, 2, 3], [3, 4, 5])
    >>> [round(value, 2) for value in (size.d, size.low, size.high, size.g)]
    [2.0, -0.15, 4.02, 1.6]
    """
    sd = compute_pooled_sd(scores_a, scores_b)
    if sd is None:
        return None
    delta = fmean(scores_b) - fmean(scores_a)
    degrees_of_freedom = len(scores_a) + len(scores_b) - 2
    error_factor = sqrt(1 / len(scores_a) + 1 / len(scores_b))
    t_statistic = delta / sd / error_factor
    # Above MAX_T_STATISTIC nearly all the uncertainty is in the SD, so the bounds scale linearly.
    scaling = max(1, abs(t_statistic) / MAX_T_STATISTIC)
    low, high = (
        float(nctdtrinc(degrees_of_freedom, probability, t_statistic / scaling))
        * scaling
        * error_factor
        * sd
        for probability in (1 - alpha / 2, alpha / 2)
    )
    return standardize_difference(delta, (low, high), scores_a, scores_b)


def standardize_difference(
    delta: float,
    interval: tuple[float, float],
    scores_a: Sequence[float],
    scores_b: Sequence[float],
) -> EffectSize | None:
    """Divide `delta` and its `interval` by the pooled SD of `scores_a` and `scores_b`.

    Return None if that SD is 0 or has fewer than two degrees of freedom, or `interval` is infinite.
    """
    sd = compute_pooled_sd(scores_a, scores_b)
    degrees_of_freedom = len(scores_a) + len(scores_b) - 2
    # With one degree of freedom d has no finite expectation, so there is no bias for g to correct.
    if sd is None or degrees_of_freedom < 2 or not all(map(isfinite, interval)):
        return None
    gamma_ratio = exp(lgamma(degrees_of_freedom / 2) - lgamma((degrees_of_freedom - 1) / 2))
    hedges_g = delta / sd * gamma_ratio / sqrt(degrees_of_freedom / 2)
    return EffectSize(delta / sd, interval[0] / sd, interval[1] / sd, hedges_g)


def compute_t_interval(
    scores_a: Sequence[float], scores_b: Sequence[float], alpha: float
) -> tuple[float, float] | None:
    """Compute Student's 1 - `alpha` interval for the mean of B minus the mean of A.

    Return None, not a zero-width interval, if the pooled SD is 0.
    """
    sd = compute_pooled_sd(scores_a, scores_b)
    if sd is None:
        return None
    critical_t = float(stdtrit(len(scores_a) + len(scores_b) - 2, 1 - alpha / 2))
    half_width = critical_t * sd * sqrt(1 / len(scores_a) + 1 / len(scores_b))
    delta = fmean(scores_b) - fmean(scores_a)
    return delta - half_width, delta + half_width


def compute_newcombe_interval(
    scores_a: Sequence[float], scores_b: Sequence[float], alpha: float
) -> tuple[float, float]:
    """Compute the 1 - `alpha` interval for B's pass rate minus A's, from scores that are 0 or 1.

    This is method 10 of Newcombe 1998, Statistics in Medicine 17.
    """
    z = float(ndtri(1 - alpha / 2))

    def compute_wilson_margins(scores: Sequence[float]) -> tuple[float, float]:
        """Return the distances from the pass rate to its lower and upper Wilson bounds."""
        run_count = len(scores)
        rate = fmean(scores)
        center_shift = z * z * (0.5 - rate) / (run_count + z * z)
        half_width = z * sqrt(run_count * rate * (1 - rate) + z * z / 4) / (run_count + z * z)
        return half_width - center_shift, half_width + center_shift

    lower_margin_a, upper_margin_a = compute_wilson_margins(scores_a)
    lower_margin_b, upper_margin_b = compute_wilson_margins(scores_b)
    delta = fmean(scores_b) - fmean(scores_a)
    return (
        delta - hypot(lower_margin_b, upper_margin_a),
        delta + hypot(upper_margin_b, lower_margin_a),
    )


def compute_clopper_pearson_interval(
    success_count: int, trial_count: int, alpha: float
) -> tuple[float, float]:
    """Compute the exact interval for a proportion (Clopper and Pearson 1934, Biometrika 26)."""
    failure_count = trial_count - success_count
    low, high = 0.0, 1.0
    if success_count:
        low = float(betaincinv(success_count, failure_count + 1, alpha / 2))
    if failure_count > 0:
        high = float(betaincinv(success_count + 1, failure_count, 1 - alpha / 2))
    return low, high
