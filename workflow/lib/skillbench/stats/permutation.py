"""The stratified permutation test for every location shift at once, and its inversion.

Subtract a shift s from B's scores. A permutation of the arm labels then gives a difference at
least as large as the observed one exactly when s reaches that permutation's *threshold*. So the
fraction of thresholds up to s is the one-sided p-value for s, and the quantiles of the thresholds
are the confidence bounds (Hartigan 1969, JASA 64).
"""

from functools import lru_cache
from itertools import combinations
from math import ceil, comb, hypot, prod

import numpy as np

from skillbench.stats.sample import RANDOM_SEED, FloatArray, StratifiedSample

MAX_PERMUTATION_COUNT = 10_000
# The tasks with the highest variance are permuted, up to this many runs. The remaining tasks are
# many small terms, so their sum is drawn from a normal distribution with the same variance.
MAX_PERMUTED_RUN_COUNT = 240


class ShiftThresholds:
    """The sorted shift thresholds of all permutations, or of a random sample if there are many.

    A positive `score_step` adds the variance of one run per arm that differs by that much, as
    Agresti and Caffo (2000, The American Statistician 54) do for proportions. Without it, coarse
    scores that happen not to vary within an arm would give an interval of zero width.
    """

    def __init__(self, sample: StratifiedSample, score_step: float = 0) -> None:
        run_weights = sample.weights[sample.task_indices]
        score_deltas, label_deltas = _compute_permuted_deltas(
            sample,
            run_weights * sample.center_by_task(sample.scores),
            run_weights * sample.center_by_task(sample.is_arm_b.astype(float)),
        )
        # The identity permutation ties with the observed difference at every shift.
        is_permuted = label_deltas < 1 - 1e-9
        thresholds = (sample.delta - score_deltas[is_permuted]) / (1 - label_deltas[is_permuted])
        thresholds[np.abs(thresholds) <= 100 * sample.tolerance] = 0
        # Each permutation is repeated, so that a few of them still get a smooth normal term.
        repeat_count = MAX_PERMUTATION_COUNT // len(label_deltas) if score_step else 1
        if score_step:
            thresholds = np.tile(thresholds, repeat_count)
            noise_sd = score_step * hypot(1 / sample.counts_a.sum(), 1 / sample.counts_b.sum())
            thresholds += noise_sd * _draw_standard_normals()[2, : len(thresholds)]
        self.thresholds: FloatArray = np.sort(thresholds)
        self.permutation_count = repeat_count * len(label_deltas)
        self.identity_count = self.permutation_count - len(thresholds)

    @property
    def upper_tail(self) -> float:
        """The probability of a difference at least the observed one."""
        return (self.identity_count + int((self.thresholds <= 0).sum())) / self.permutation_count

    def compute_interval(self, alpha: float, p: float) -> tuple[float, float]:
        """Compute the interval of shifts that are not rejected at the two-sided level `alpha`.

        The observed difference must not be negative. `p` is the two-sided p-value for a shift of 0,
        and the interval excludes 0 exactly when that is below `alpha`. A bound is infinite if there
        are too few permutations.
        """
        rank = ceil(self.permutation_count * alpha / 2 - 1e-9) - self.identity_count
        low, high = self.thresholds[[rank - 1, -rank]] if rank > 0 else (-np.inf, np.inf)
        if p >= alpha:
            return min(float(low), 0.0), max(float(high), 0.0)
        # Reweighted, so that the thresholds up to 0 have their known total probability, `p` / 2.
        positive_thresholds = self.thresholds[self.thresholds > 0]
        rank = ceil(len(positive_thresholds) * (alpha - p) / (2 - p))
        return float(positive_thresholds[rank - 1]), float(high)


def _compute_permuted_deltas(
    sample: StratifiedSample, scores: FloatArray, labels: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return B minus A in `scores`, and in the arm indicators `labels`, under each permutation.

    Both must be centered by task. Tasks beyond `MAX_PERMUTED_RUN_COUNT` runs contribute through a
    normal approximation.
    """
    run_counts = sample.run_counts
    variance_factors = (
        (1 / sample.counts_a + 1 / sample.counts_b) / (run_counts - 1) / len(sample) ** 2
    )
    variances = variance_factors * sample.sum_by_task(scores**2)
    candidates = np.argsort(-variances, kind="stable")
    candidates = candidates[run_counts[candidates] <= MAX_PERMUTED_RUN_COUNT]
    task_indices = np.sort(candidates[np.cumsum(run_counts[candidates]) <= MAX_PERMUTED_RUN_COUNT])
    task_indices = task_indices[
        np.lexsort((sample.counts_a[task_indices], sample.counts_b[task_indices]))
    ]
    run_indices = [
        run_index
        for index in task_indices
        for run_index in range(sample.offsets[index], sample.offsets[index] + run_counts[index])
    ]
    counts_a = sample.counts_a[task_indices].tolist()
    counts_b = sample.counts_b[task_indices].tolist()
    is_approximated = np.ones(len(sample), bool)
    is_approximated[task_indices] = False

    contrasts = _build_permutation_contrasts(
        tuple(zip(counts_a, counts_b, strict=True)), allow_enumeration=not is_approximated.any()
    )
    score_deltas = scores[run_indices] @ contrasts / len(sample)
    label_deltas = labels[run_indices] @ contrasts / len(sample)
    if is_approximated.any():
        factors = variance_factors[is_approximated]
        label_variance = factors @ sample.sum_by_task(labels**2)[is_approximated]
        slope = factors @ sample.sum_by_task(scores * labels)[is_approximated] / label_variance
        residuals = scores - slope * labels
        residual_variance = factors @ sample.sum_by_task(residuals**2)[is_approximated]
        label_noise, residual_noise, _ = _draw_standard_normals()
        label_deltas = label_deltas + label_variance**0.5 * label_noise
        score_deltas += (
            slope * label_variance**0.5 * label_noise + residual_variance**0.5 * residual_noise
        )
        label_deltas[0] = 1
    return score_deltas, label_deltas


@lru_cache(maxsize=10)
def _build_permutation_contrasts(
    arm_sizes: tuple[tuple[int, int], ...], allow_enumeration: bool
) -> FloatArray:
    """Build the contrast weights, with a row per run and a column per permutation.

    `arm_sizes` holds each task's run counts in A and B. All permutations are enumerated if
    `allow_enumeration` and there are at most `MAX_PERMUTATION_COUNT`; otherwise that many are
    drawn.
    """
    combination_counts = [comb(count_a + count_b, count_b) for count_a, count_b in arm_sizes]
    is_exhaustive = allow_enumeration and prod(combination_counts) <= MAX_PERMUTATION_COUNT
    permutation_count = prod(combination_counts) if is_exhaustive else MAX_PERMUTATION_COUNT
    rng = np.random.default_rng(RANDOM_SEED)
    blocks = [np.empty((0, permutation_count))]
    for index, (count_a, count_b) in enumerate(arm_sizes):
        runs = range(count_a + count_b)
        if is_exhaustive:
            assignments = np.array(
                [[run in runs_b for run in runs] for runs_b in combinations(runs, count_b)]
            )
            stride = prod(combination_counts[:index])
            is_arm_b = assignments[np.arange(permutation_count) // stride % len(assignments)]
        else:
            is_arm_b = np.tile(np.array(runs) >= count_a, (permutation_count, 1))
            # The identity permutation counts as one draw, which keeps the test valid.
            is_arm_b[1:] = rng.permuted(is_arm_b[1:], axis=1)
        blocks.append(np.where(is_arm_b.T, 1 / count_b, -1 / count_a))
    return np.concatenate(blocks)


@lru_cache(maxsize=1)
def _draw_standard_normals() -> FloatArray:
    """Return three fixed rows of antithetic normal draws, each with mean 0 and variance 1."""
    half = np.random.default_rng(RANDOM_SEED + 1).standard_normal((3, MAX_PERMUTATION_COUNT // 2))
    return np.hstack([half, -half]) / np.sqrt((half**2).mean(axis=1, keepdims=True))
