"""The exact permutation test, by convolution, for scores on a lattice (binary, integer, thirds)."""

from collections import Counter
from fractions import Fraction
from functools import lru_cache
from math import comb, lcm

import numpy as np

from skillbench.stats.sample import FloatArray, StratifiedSample

# Above any of these limits the distribution is smooth, and sampling from it is much faster.
MAX_DENOMINATOR = 2_000
MAX_PATTERN_COUNT = 40
MAX_SUPPORT_SIZE = 20_000
MAX_RUNS_PER_TASK = 1_000
MAX_OPERATIONS_PER_TASK = 5_000_000

# Dropping smaller probabilities keeps the arrays of repeated convolutions short.
NEGLIGIBLE_PROBABILITY = 1e-150
MIN_TAIL_PROBABILITY = 1e-140

type IntegerDistribution = tuple[int, FloatArray]
"""The minimum of an integer random variable, and the probability of each value from it upwards."""


def compute_exact_upper_tail(sample: StratifiedSample) -> float | None:
    """Return the permutation probability of a difference at least the observed one.

    The scores of at least one task must vary. Return None if the weighted scores have no common
    denominator up to `MAX_DENOMINATOR`, or the convolution would be too expensive.
    """
    task_minima = np.minimum.reduceat(sample.scores, sample.offsets)
    task_weights = sample.weights * (1 / sample.counts_a + 1 / sample.counts_b)
    run_weights = task_weights[sample.task_indices]
    weighted_scores = (sample.scores - task_minima[sample.task_indices]) * run_weights
    numerators = _convert_to_numerators(weighted_scores / weighted_scores.max())
    if numerators is None:
        return None
    # Tasks with the same pooled scores and the same run count in B have the same distribution.
    task_layouts = np.column_stack([sample.offsets, sample.run_counts, sample.counts_b]).tolist()
    patterns = Counter(
        (tuple(sorted(numerators[offset : offset + run_count])), count_b)
        for offset, run_count, count_b in task_layouts
    )
    if len(patterns) > MAX_PATTERN_COUNT or any(
        len(values) > MAX_RUNS_PER_TASK
        or len(values) * count_b * sum(values[-count_b:]) > MAX_OPERATIONS_PER_TASK
        for values, count_b in patterns
    ):
        return None
    ranges = [
        (sum(values[-count_b:]) - sum(values[:count_b]), task_count)
        for (values, count_b), task_count in patterns.items()
    ]
    # By Hoeffding's inequality, all but NEGLIGIBLE_PROBABILITY of the mass lies within 27 times
    # the root sum of squares of the ranges.
    support_size = min(
        sum(width * task_count for width, task_count in ranges),
        27 * sum(width * width * task_count for width, task_count in ranges) ** 0.5,
    )
    if support_size > MAX_SUPPORT_SIZE:
        return None

    total: IntegerDistribution = (0, np.ones(1))
    for (values, count_b), task_count in patterns.items():
        task_distribution = _compute_subset_sum_distribution(values, count_b)
        total = _convolve_distributions(total, _convolve_copies(task_distribution, task_count))
    minimum, probabilities = total
    observed_index = int(np.dot(numerators, sample.is_arm_b)) - minimum
    return max(float(probabilities[max(observed_index, 0) :].sum()), MIN_TAIL_PROBABILITY)


def _convert_to_numerators(values: FloatArray) -> list[int] | None:
    """Express `values`, from 0 to 1, as numerators over their least common denominator.

    Return None if they have no common denominator up to `MAX_DENOMINATOR`.
    """
    denominator = 1
    for value in np.unique(values.round(12)).tolist():
        fraction = Fraction(value).limit_denominator(MAX_DENOMINATOR)
        denominator = lcm(denominator, fraction.denominator)
        if denominator > MAX_DENOMINATOR or abs(fraction - value) > 1e-10:
            return None
    return list(np.rint(values * denominator).astype(int).tolist())


@lru_cache(maxsize=1024)
def _compute_subset_sum_distribution(
    sorted_values: tuple[int, ...], subset_size: int
) -> IntegerDistribution:
    """Return the distribution of the sum of `subset_size` values drawn without replacement."""
    support_size = sum(sorted_values[-subset_size:]) + 1
    subset_counts = np.zeros((subset_size + 1, support_size))
    subset_counts[0, 0] = 1
    for value in sorted_values:
        subset_counts[1:, value:] += subset_counts[:-1, : support_size - value]
    total_count = float(comb(len(sorted_values), subset_size))
    return _trim_tails(0, subset_counts[subset_size] / total_count)


def _convolve_copies(distribution: IntegerDistribution, copy_count: int) -> IntegerDistribution:
    """Return the distribution of the sum of `copy_count` independent draws from `distribution`."""
    if copy_count == 1:
        return distribution
    half = _convolve_copies(distribution, copy_count // 2)
    doubled = _convolve_distributions(half, half)
    return _convolve_distributions(doubled, distribution) if copy_count % 2 else doubled


def _convolve_distributions(
    left: IntegerDistribution, right: IntegerDistribution
) -> IntegerDistribution:
    """Return the distribution of the sum of two independent variables."""
    return _trim_tails(left[0] + right[0], np.convolve(left[1], right[1]))


def _trim_tails(minimum: int, probabilities: FloatArray) -> IntegerDistribution:
    """Drop the negligible probabilities at both ends, and increase `minimum` to match.

    `minimum` is the integer value whose probability is `probabilities[0]`.
    """
    indices = np.flatnonzero(probabilities > NEGLIGIBLE_PROBABILITY)
    return minimum + int(indices[0]), probabilities[indices[0] : indices[-1] + 1]
