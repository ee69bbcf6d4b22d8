"""Power analysis: the detectable effect and the required reps, before an experiment is paid for.

The permutation test is approximated by a t-test, for an effect that is the same on every task.
Throughout, `task_sds` holds each task's standard deviation between runs of one arm, and `alpha` is
divided among `comparison_count` comparisons.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from math import comb, inf, pi, sqrt
from statistics import NormalDist, fmean, harmonic_mean

import numpy as np

from skillbench.stats.bounds import compute_gaffke_lower_bound
from skillbench.stats.sample import Scale
from skillbench.stats.sequential import compute_pocock_level

MAX_REPS = 1_000


def is_verdict_attainable(task_count: int, rep_count: int, alpha: float, stop_early: bool) -> bool:
    """Return whether any scores at all could be significant at `alpha` in a design of this size."""
    level = compute_pocock_level(alpha, rep_count if stop_early else None)
    return bool(comb(2 * rep_count, rep_count) ** task_count > 2 / level)


def compute_minimum_detectable_effect(
    task_sds: Sequence[float],
    rep_count: int,
    *,
    alpha: float = 0.05,
    power: float = 0.8,
    comparison_count: int = 1,
    stop_early: bool = False,
) -> float:
    """Compute the smallest mean effect that gives `helps` with probability `power`.

    Return infinity if there are too few runs for any verdict. With `stop_early`, `rep_count` is the
    maximum and only the final check is counted, so the result is an overestimate. Raise ValueError
    if an argument is out of range.

    >>> round(compute_minimum_detectable_effect([0.91, 1.29, 0.92, 3.41, 2.20], 3), 1)
    2.3
    """
    from scipy.special import nctdtrinc, stdtrit

    has_valid_sds = task_sds and all(0 <= sd < inf for sd in task_sds)
    if not (has_valid_sds and rep_count >= 1 and 0 < alpha < power < 1):
        raise ValueError(
            "Power analysis requires finite, non-negative task_sds, rep_count >= 1 and "
            f"0 < alpha < power < 1; got {task_sds=}, {rep_count=}, {alpha=}, {power=}."
        )
    task_count = len(task_sds)
    level = compute_pocock_level(alpha / comparison_count, rep_count if stop_early else None)
    if not is_verdict_attainable(task_count, rep_count, alpha / comparison_count, stop_early):
        return inf
    # The rejection region is an integer number of permutations, which matters when they are few.
    permutation_count = min(comb(2 * rep_count, rep_count) ** task_count, 1_000_000)
    rejected_count = -(-permutation_count * level // 2) - 1
    attained_level = rejected_count / permutation_count or level / 2
    total_variance = sum(sd**2 for sd in task_sds)
    if total_variance == 0:
        return 0.0
    # Satterthwaite: the noisiest tasks contribute most of the variance, and of its uncertainty.
    effective_task_count = total_variance**2 / sum(sd**4 for sd in task_sds)
    if rep_count > 1:
        degrees_of_freedom = effective_task_count * (2 * rep_count - 2)
    else:
        degrees_of_freedom = max(effective_task_count - 1, 1)
    critical_t = stdtrit(degrees_of_freedom, 1 - attained_level)
    noncentrality = float(nctdtrinc(degrees_of_freedom, 1 - power, critical_t))
    # The rank test must also reject. Low-variance tasks dominate it, and its relative efficiency
    # is lower with few reps.
    rank_efficiency = 3 / pi * 2 * rep_count / (2 * rep_count + 1)
    rank_test_sd = harmonic_mean(task_sds) / sqrt(rank_efficiency)
    mean_test_sd = sqrt(total_variance / task_count)
    return noncentrality * max(mean_test_sd, rank_test_sd) * sqrt(2 / rep_count / task_count)


def compute_reps_for_effect(
    effect: float,
    task_sds: Sequence[float],
    *,
    alpha: float = 0.05,
    power: float = 0.8,
    comparison_count: int = 1,
    stop_early: bool = False,
) -> int | None:
    """Compute the fewest reps that detect a mean difference of `effect` with probability `power`.

    The sign of `effect` is ignored. With `stop_early`, the result is the maximum rep count. Return
    None if `MAX_REPS` is insufficient, and raise ValueError if an argument is out of range.

    >>> compute_reps_for_effect(2.47, [0.91, 1.29, 0.92, 3.41, 2.20])
    3
    """

    def is_sufficient(rep_count: int) -> bool:
        return abs(effect) >= compute_minimum_detectable_effect(
            task_sds,
            rep_count,
            alpha=alpha,
            power=power,
            comparison_count=comparison_count,
            stop_early=stop_early,
        )

    return _find_min_rep_count(is_sufficient)


def compute_reps_for_no_worse(
    margin: float,
    task_sds: Sequence[float],
    scale: Scale,
    *,
    alpha: float = 0.05,
    power: float = 0.8,
    comparison_count: int = 1,
    stop_early: bool = False,
) -> int | None:
    """Compute the fewest reps that give `no_worse` with probability `power` for identical arms.

    `margin` is the non-inferiority margin, in the units of `scale`. Return None if `MAX_REPS` is
    insufficient. Even SDs of 0 require many reps, because the interval must exclude a loss of
    `margin` from rare failures.

    >>> compute_reps_for_no_worse(2, [0] * 5, (0, 20))
    8
    """
    difference_sd = sqrt(2 * fmean([sd**2 for sd in task_sds]))
    scale_width = scale[1] - scale[0]

    def is_sufficient(rep_count: int) -> bool:
        pair_count = rep_count * len(task_sds)
        level = compute_pocock_level(alpha / comparison_count, rep_count if stop_early else None)
        # The observed mean difference exceeds this quantile with probability `power`.
        mean_quantile = -NormalDist().inv_cdf(power) * difference_sd / sqrt(pair_count)
        differences = mean_quantile + np.array([-difference_sd, difference_sd])
        counts = np.full(2, pair_count / 2)
        return compute_gaffke_lower_bound(differences, counts, -scale_width, level / 2) > -margin

    return _find_min_rep_count(is_sufficient)


def _find_min_rep_count(is_sufficient: Callable[[int], bool]) -> int | None:
    """Find the smallest rep count for which the monotonic predicate `is_sufficient` is true.

    Return None if it is false for `MAX_REPS`.
    """
    # Exponential search: correcting for many interim checks is slow, and most results are small.
    upper_bound = 1
    while not is_sufficient(upper_bound):
        if upper_bound == MAX_REPS:
            return None
        upper_bound = min(2 * upper_bound, MAX_REPS)
    return bisect_left(range(upper_bound), True, lo=upper_bound // 2 + 1, key=is_sufficient)
