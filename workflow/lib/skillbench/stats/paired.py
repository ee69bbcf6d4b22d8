"""McNemar's test and the percentile bootstrap. Both are reported; the verdict uses neither."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import erfc, sqrt

import numpy as np

from skillbench.stats.sample import FloatArray

# Up to this many distinct values, drawing their frequencies is faster than drawing indices.
MAX_MULTINOMIAL_CATEGORY_COUNT = 100
BATCH_SIZE = 10_000


@dataclass(frozen=True)
class McNemarResult:
    """The 2x2 table of `n` paired outcomes and its tests. The field names are JSON keys."""

    both_success: int
    a_only: int
    b_only: int
    both_fail: int
    n: int
    chi2: float
    """The chi-square statistic, without a continuity correction."""
    p_chi2: float
    p_exact: float
    significant: bool


@dataclass(frozen=True)
class BootstrapResult:
    """The percentile interval and the mean of `n_boot` resamples. The field names are JSON keys."""

    n_boot: int
    seed: int
    alpha: float
    low: float
    high: float
    mean: float


def run_mcnemar_test(pairs: Iterable[tuple[bool, bool]], alpha: float = 0.05) -> McNemarResult:
    """Test `pairs` of (A passed, B passed), one per task (McNemar 1947, Psychometrika 12).

    >>> round(run_mcnemar_test([(True, False)] * 2 + [(False, True)] * 12).p_exact, 12)
    0.012939453125
    """
    counts = Counter(pairs)
    a_only_count, b_only_count = counts[True, False], counts[False, True]
    discordant_count = a_only_count + b_only_count
    chi2 = (a_only_count - b_only_count) ** 2 / discordant_count if discordant_count else 0.0
    # Binomial probabilities relative to the mode, which cannot overflow.
    success_counts = np.arange(discordant_count // 2, 0, -1)
    ratios = success_counts / (discordant_count - success_counts + 1)
    lower_half = np.cumprod(np.append(1.0, ratios))[::-1]
    total_mass = 2 * lower_half.sum()
    if discordant_count % 2 == 0:
        total_mass -= 1  # The mode belongs to both halves.
    tail_mass = lower_half[: min(a_only_count, b_only_count) + 1].sum()
    p_exact = min(1.0, float(f"{2 * tail_mass / total_mass:.13g}"))
    return McNemarResult(
        both_success=counts[True, True],
        a_only=a_only_count,
        b_only=b_only_count,
        both_fail=counts[False, False],
        n=counts.total(),
        chi2=chi2,
        p_chi2=erfc(sqrt(chi2 / 2)),
        p_exact=p_exact,
        significant=p_exact < alpha,
    )


def compute_bootstrap_interval(
    task_deltas: Sequence[float], resample_count: int = 10_000, seed: int = 42, alpha: float = 0.05
) -> BootstrapResult:
    """Compute the percentile bootstrap interval for the mean of `task_deltas`, resampling tasks.

    `task_deltas` holds each task's mean in B minus its mean in A. The interval is too narrow when
    there are few tasks.

    >>> result = compute_bootstrap_interval([1] * 167 + [0] * 1233)
    >>> round(result.low, 2), round(result.high, 2)
    (0.1, 0.14)
    """
    values = np.sort(np.asarray(task_deltas, float))
    # Resampling with a canonical sign makes swapping the arms an exact reflection.
    sign = -1 if values.tolist() < (-values[::-1]).tolist() else 1
    values = np.sort(sign * values)
    sums = _draw_resample_sums(values, resample_count, np.random.default_rng(seed))
    means = sign * sums / len(values) + 0.0
    if np.array_equal(values, -values[::-1]):
        # Values symmetric about 0 have no canonical sign, and a resample's negation is as likely.
        means = np.concatenate([means, -means]) + 0.0
    low, high = np.quantile(means, [alpha / 2, 1 - alpha / 2]).tolist()
    return BootstrapResult(resample_count, seed, alpha, low, high, float(means.mean()))


def _draw_resample_sums(
    values: FloatArray, resample_count: int, rng: np.random.Generator
) -> FloatArray:
    """Resample `values` with replacement `resample_count` times, and return each resample's sum."""
    size = len(values)
    distinct_values, counts = np.unique(values, return_counts=True)
    if len(distinct_values) <= MAX_MULTINOMIAL_CATEGORY_COUNT:
        sums = [
            rng.multinomial(size, counts / size, min(BATCH_SIZE, resample_count - offset))
            @ distinct_values
            for offset in range(0, resample_count, BATCH_SIZE)
        ]
    else:
        # Drawing indices dominates the time. One draw, applied to several shuffles of the values,
        # gives several valid resamples, and with this many tasks they are uncorrelated.
        shuffles = np.array([rng.permutation(values) for _ in range(min(1 + size // 3000, 32))])
        sums = [
            shuffles @ np.bincount(rng.integers(size, size=size), minlength=size)
            for _ in range(0, resample_count, len(shuffles))
        ]
    return np.concatenate(sums)[:resample_count]
