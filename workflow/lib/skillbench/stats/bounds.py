"""Distribution-free confidence bounds for the mean of scores on a bounded scale.

Add one observation at the worst value of the scale, weight all observations by a flat Dirichlet
draw, and take a quantile of the weighted mean (Gaffke 2005, Mathematical Methods of Statistics 14;
Learned-Miller and Thomas 2020, arXiv:1905.06208). For binary scores this is the Clopper-Pearson
bound.
"""

from statistics import NormalDist

import numpy as np

from skillbench.stats.sample import RANDOM_SEED, FloatArray, IntArray, StratifiedSample

# Above this many pairs, each run is paired with a random subset of the other arm's runs.
MAX_PAIR_COUNT = 500_000
# Differences are merged in bins of this fraction of their range, too narrow to affect a bound.
RELATIVE_BIN_WIDTH = 1 / 4096
# The saddlepoint is found by repeatedly refining a grid over the logarithm of the tilt.
LOG_TILT_RANGE = (-12.0, 28.0)
SEARCH_GRID = np.linspace(0, 1, 17)
REFINEMENT_COUNT = 5


def compute_gaffke_interval(
    sample: StratifiedSample, scale_width: float, alpha: float
) -> tuple[float, float]:
    """Compute the 1 - `alpha` confidence interval for the mean of B minus the mean of A.

    An observation is the difference between two runs of a task, one from each arm. The interval
    contains `sample.delta` and lies within plus or minus `scale_width`. `scale_width` is the
    maximum possible score minus the minimum. Return (low, high).
    """
    observation_counts = np.minimum(sample.counts_a, sample.counts_b)
    # Tasks have equal weight, so an observation has more leverage on a task that has few of them.
    leverage = observation_counts.mean() / observation_counts
    task_indices, residuals = _compute_pair_residuals(sample)
    values = (sample.task_deltas[task_indices] - sample.delta + residuals) * leverage[task_indices]
    weights = (observation_counts / np.bincount(task_indices))[task_indices]

    bin_width = RELATIVE_BIN_WIDTH * np.ptp(values) or 1.0
    bin_indices = ((values - values.min()) / bin_width).astype(int)
    bin_sums = np.bincount(bin_indices, weights * values)
    bin_counts = np.bincount(bin_indices, weights)
    is_occupied = bin_counts > 0
    bin_means = bin_sums[is_occupied] / bin_counts[is_occupied]
    lower_offset, negated_upper_offset = (
        compute_gaffke_lower_bound(
            sign * bin_means,
            bin_counts[is_occupied],
            (-scale_width - sign * sample.delta) * leverage.max(),
            alpha / 2,
        )
        for sign in (1, -1)
    )
    low = max(sample.delta + min(lower_offset, 0), -scale_width)
    high = min(sample.delta - min(negated_upper_offset, 0), scale_width)
    return low, high


def compute_gaffke_lower_bound(
    values: FloatArray, counts: FloatArray, support_minimum: float, one_sided_alpha: float
) -> float:
    """Compute Gaffke's lower confidence bound for the mean of `values`, with frequencies `counts`.

    `support_minimum` is the lowest possible value. The bound exceeds the true mean with probability
    at most `one_sided_alpha`. The Dirichlet quantile comes from a saddlepoint approximation
    (Barndorff-Nielsen's r*), so the result is deterministic.

    >>> round(compute_gaffke_lower_bound(np.array([0.0, 1.0]), np.array([3.0, 12.0]), 0, 0.025), 2)
    0.52
    """
    value_range = float(values.max() - support_minimum)
    if value_range <= 0:
        return float(support_minimum)
    normalized_values = np.append(np.maximum(values - support_minimum, 0) / value_range, 0)
    counts = np.append(counts, 1)
    critical_z = -NormalDist().inv_cdf(one_sided_alpha)
    low, high = LOG_TILT_RANGE
    for _ in range(REFINEMENT_COUNT):
        # Each tilt towards `support_minimum` is the saddlepoint of one candidate bound.
        log_tilts = low + (high - low) * SEARCH_GRID
        tilts = np.exp(log_tilts)[:, None]
        weights = counts / (1 + tilts * normalized_values)
        bounds = (weights @ normalized_values / weights.sum(axis=1))[:, None]
        deviations = tilts * (normalized_values - bounds) / (1 + tilts * bounds)
        with np.errstate(all="ignore"):
            likelihood_root = np.sqrt(2 * np.log1p(deviations) @ counts)
            wald_statistic = np.sqrt((deviations / (1 + deviations)) ** 2 @ counts)
            r_star = likelihood_root + np.log(wald_statistic / likelihood_root) / likelihood_root
            is_rejected = r_star >= critical_z
        accepted_indices = np.flatnonzero(~is_rejected[:-1])
        first_rejected_index = accepted_indices[-1] + 1 if len(accepted_indices) else 1
        low, high = log_tilts[first_rejected_index - 1], log_tilts[first_rejected_index]
    return float(support_minimum + value_range * bounds[first_rejected_index, 0])


def _compute_pair_residuals(sample: StratifiedSample) -> tuple[IntArray, FloatArray]:
    """Pair runs within tasks, and return each pair's task index and its task-centered difference.

    Rep numbers imply no pairing, so every run is paired with every run of the other arm, up to
    about `MAX_PAIR_COUNT` pairs.
    """
    min_counts = np.minimum(sample.counts_a, sample.counts_b)
    max_counts = np.maximum(sample.counts_a, sample.counts_b)
    partner_counts = np.minimum(min_counts, max(1, MAX_PAIR_COUNT // max_counts.sum()))
    scores = sample.scores
    if (partner_counts < min_counts).any():
        shuffle_keys = np.random.default_rng(RANDOM_SEED).random(len(scores))
        scores = scores[np.lexsort((shuffle_keys, sample.is_arm_b, sample.task_indices))]
    pair_counts = max_counts * partner_counts
    task_indices = np.repeat(np.arange(len(sample)), pair_counts)
    pair_offsets = np.cumsum(pair_counts) - pair_counts
    rotations, run_indices = np.divmod(
        np.arange(len(task_indices)) - pair_offsets[task_indices], max_counts[task_indices]
    )
    counts_a = sample.counts_a[task_indices]
    counts_b = sample.counts_b[task_indices]
    offsets = sample.offsets[task_indices]
    # The runs of the smaller arm are rotated against those of the larger arm.
    indices_a = (run_indices + np.where(counts_a <= counts_b, rotations, 0)) % counts_a
    indices_b = (run_indices + np.where(counts_a > counts_b, rotations, 0)) % counts_b
    differences = scores[offsets + counts_a + indices_b] - scores[offsets + indices_a]
    mean_differences = np.bincount(task_indices, differences) / pair_counts
    return task_indices, differences - mean_differences[task_indices]
