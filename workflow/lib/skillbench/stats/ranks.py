"""Rank statistics within tasks: how often a run of B scores above a run of A on the same task."""

from math import copysign, erfc, log1p, sqrt

import numpy as np

from skillbench.stats.sample import FloatArray, IntArray, StratifiedSample


def rank_within_tasks(sample: StratifiedSample) -> StratifiedSample:
    """Replace each score with its midrank within its task, divided by the task's run count.

    The result's `delta` is P(B > A) + P(B = A) / 2 - 1/2. Permuting it is van Elteren's test (1960,
    Bulletin of the ISI 37), with the task weights of `sample`.
    """
    ranks = _compute_midranks(sample, sample.task_indices) / sample.run_counts[sample.task_indices]
    return StratifiedSample(ranks, sample.counts_a, sample.counts_b, sample.weights)


def compute_brunner_munzel_p(sample: StratifiedSample, ranks: StratifiedSample) -> float:
    """Compute the one-sided p-value for B > A (Brunner and Munzel 2000, Biometrical Journal 42).

    `ranks` is `rank_within_tasks(sample)`. Permuting ranks is anti-conservative when one arm varies
    much more than the other, which shows as a variance above the permutation variance. Return 0 if
    the variance is not above it, so that a maximum over p-values is unaffected.
    """
    # A group is one arm of one task, so `group_indices ^ 1` is the other arm of the same task.
    group_indices = 2 * sample.task_indices + sample.is_arm_b
    group_sizes = np.bincount(group_indices)
    task_midranks = ranks.scores * sample.run_counts[sample.task_indices]
    win_counts = task_midranks - _compute_midranks(sample, group_indices)
    placements = win_counts / group_sizes[group_indices ^ 1]
    deviations = placements - (np.bincount(group_indices, placements) / group_sizes)[group_indices]
    deviations *= sample.weights[sample.task_indices]
    group_degrees_of_freedom = np.maximum(group_sizes - 1, 1)
    group_variances = np.bincount(group_indices, deviations**2) / (
        group_sizes * group_degrees_of_freedom
    )
    variance = group_variances.sum()
    sums_of_squares = ranks.sum_by_task(ranks.center_by_task(ranks.scores) ** 2)
    permutation_variance = sums_of_squares @ (
        ranks.weights**2 * (1 / ranks.counts_a + 1 / ranks.counts_b) / (ranks.run_counts - 1)
    )
    if variance <= permutation_variance:
        return 0.0
    t = ranks.delta * len(sample) / sqrt(variance)
    # A normal approximation to Student's t with Satterthwaite's degrees of freedom, which avoids
    # importing SciPy.
    degrees_of_freedom = variance**2 / (group_variances**2 / group_degrees_of_freedom).sum()
    z_squared = (degrees_of_freedom - 0.5) * log1p(t * t / degrees_of_freedom)
    return erfc(copysign(sqrt(z_squared / 2), t)) / 2


def _compute_midranks(sample: StratifiedSample, group_indices: IntArray) -> FloatArray:
    """Return each run's zero-based midrank within its group. `group_indices` must be sorted."""
    order = np.lexsort((sample.scores, group_indices))
    is_new_score = np.diff(sample.scores[order]) > sample.tolerance
    is_tie_start = np.append(True, is_new_score | (np.diff(group_indices) > 0))
    tie_indices = np.cumsum(is_tie_start) - 1
    tie_midpoints = np.flatnonzero(is_tie_start) + (np.bincount(tie_indices) - 1) / 2
    midranks = np.empty(len(order))
    midranks[order] = tie_midpoints[tie_indices] - np.searchsorted(group_indices, group_indices)
    return midranks
