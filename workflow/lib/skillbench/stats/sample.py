"""The scores of two arms on the same tasks, as flat arrays with one element per run."""

from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

type FloatArray = NDArray[np.float64]
type IntArray = NDArray[np.int64]
type Scale = tuple[float, float]
"""The minimum and the maximum possible score."""
type TaskScores = tuple[Sequence[float], Sequence[float]]
"""One task's scores in arm A, and in arm B."""

# A difference below this fraction of the scores' magnitude is rounding error: 0.1 + 0.2 - 0.3.
RELATIVE_TOLERANCE = 1e-12
# The seed of every random draw. It is fixed, so that a verdict cannot be selected by trying seeds.
RANDOM_SEED = 20_240_229


class StratifiedSample:
    """Scores stratified by task: for each task in turn, the runs of arm A and then those of B.

    `counts_a`, `counts_b`, `run_counts` and `offsets` (the index of the task's first run) have one
    element per task. `scores`, `task_indices` and `is_arm_b` have one per run. Scores that differ
    by at most `tolerance` are equal. `len()` is the task count. `weights` are the tasks' relative
    weights, with a mean of 1. They are equal unless the strata are parts of tasks.
    """

    def __init__(
        self,
        scores: FloatArray,
        counts_a: IntArray,
        counts_b: IntArray,
        weights: FloatArray | None = None,
    ) -> None:
        self.scores = scores
        self.weights = np.ones(len(counts_a)) if weights is None else weights / weights.mean()
        self.counts_a = counts_a
        self.counts_b = counts_b
        self.run_counts = counts_a + counts_b
        self.offsets = np.cumsum(self.run_counts) - self.run_counts
        self.task_indices = np.repeat(np.arange(len(counts_a)), self.run_counts)
        self.is_arm_b = np.arange(len(scores)) >= (self.offsets + counts_a)[self.task_indices]
        self.tolerance = RELATIVE_TOLERANCE * float(np.abs(scores).max())

    @classmethod
    def from_tasks(
        cls, tasks: Sequence[TaskScores], weights: FloatArray | None = None
    ) -> StratifiedSample:
        """Flatten `tasks`. Raise ValueError if it or an arm is empty, or a score is not finite."""
        groups = list(chain.from_iterable(tasks))
        group_sizes = np.fromiter(map(len, groups), np.int64)
        if not tasks or not group_sizes.all():
            raise ValueError("tasks must be non-empty, and each must have a score in both arms.")
        scores = np.fromiter(chain.from_iterable(groups), float)
        if not np.isfinite(scores).all():
            raise ValueError(f"Scores must be finite, not {scores[~np.isfinite(scores)][0]}.")
        return cls(scores, group_sizes[::2], group_sizes[1::2], weights)

    def __len__(self) -> int:
        return len(self.run_counts)

    @cached_property
    def task_means(self) -> FloatArray:
        """The mean scores, with one row per task and one column per arm (A, B)."""
        group_offsets = np.column_stack([self.offsets, self.offsets + self.counts_a]).ravel()
        sums: FloatArray = np.add.reduceat(self.scores, group_offsets).reshape(-1, 2)
        return sums / np.column_stack([self.counts_a, self.counts_b])

    @cached_property
    def task_deltas(self) -> FloatArray:
        """The mean of B minus the mean of A, for each task."""
        return self.task_means[:, 1] - self.task_means[:, 0]

    @cached_property
    def delta(self) -> float:
        """The weighted mean of `task_deltas`, or 0 if that is within `tolerance` of 0."""
        delta = fmean((self.weights * self.task_deltas).tolist())
        return delta if abs(delta) > self.tolerance else 0.0

    @cached_property
    def score_step(self) -> float:
        """How coarse the scores are: 1 for passes and failures, and 0 if no task's scores vary.

        It is the root mean square, over the tasks that vary, of the largest gap between a task's
        sorted scores.
        """
        sorted_scores = self.scores[np.lexsort((self.scores, self.task_indices))]
        gaps = np.diff(sorted_scores, prepend=0)
        gaps[self.offsets] = 0
        max_gaps = np.maximum.reduceat(gaps, self.offsets)
        max_gaps = max_gaps[max_gaps > self.tolerance]
        return float(np.sqrt((max_gaps**2).mean())) if len(max_gaps) else 0.0

    def sum_by_task(self, run_values: FloatArray) -> FloatArray:
        """Sum `run_values` over both arms of each task."""
        return np.add.reduceat(run_values, self.offsets)

    def center_by_task(self, run_values: FloatArray) -> FloatArray:
        """Subtract from each of `run_values` the mean over both arms of its task."""
        means: FloatArray = self.sum_by_task(run_values) / self.run_counts
        return run_values - means[self.task_indices]

    def aggregate_by_task(self) -> StratifiedSample:
        """Return a sample with one run per task and arm, whose score is that arm's task mean."""
        ones = np.ones(len(self), np.int64)
        return StratifiedSample(self.task_means.ravel(), ones, ones)

    def drop_constant_tasks(self) -> StratifiedSample | None:
        """Return a sample without the tasks whose scores are all equal, or None if none remains.

        Permuting the runs of such a task does not change any statistic.
        """
        maxima = np.maximum.reduceat(self.scores, self.offsets)
        minima = np.minimum.reduceat(self.scores, self.offsets)
        is_varying = maxima - minima > self.tolerance
        if not is_varying.any():
            return None
        return StratifiedSample(
            self.scores[is_varying[self.task_indices]],
            self.counts_a[is_varying],
            self.counts_b[is_varying],
            self.weights[is_varying],
        )
