"""The difference between two arms: its estimate, its p-value and its intervals."""

from collections.abc import Iterable
from copy import copy
from functools import cached_property
from math import comb, inf, prod
from statistics import fmean

from skillbench.stats.adaptive import (
    MIN_CONFIRMED_FRACTION,
    estimate_unbiased_delta,
    stratify_by_round,
)
from skillbench.stats.bounds import compute_gaffke_interval
from skillbench.stats.exact_permutation import compute_exact_upper_tail
from skillbench.stats.permutation import ShiftThresholds
from skillbench.stats.ranks import compute_brunner_munzel_p, rank_within_tasks
from skillbench.stats.sample import Scale, StratifiedSample, TaskScores

UNBOUNDED: Scale = (-inf, inf)


class Difference:
    """The mean of B minus the mean of A over equally weighted tasks, tested by permutation.

    `delta` is the estimate, and `means` holds the means of A and B. Runs are permuted within tasks;
    with one binary score per task and arm, that is the exact McNemar test. Without a `scale`,
    scores that are all 0 or 1 are binary, and others are unbounded. The constructor raises
    ValueError for an empty arm, or for a score that is not finite or is outside `scale`.

    `is_adaptive` means that `allocate_reps` chose the run counts. Each arm's first score must then
    be that of the first rep. A task that was not repeated counts as a difference of 0.

    >>> pass_counts = [(3, 3), (3, 3), (0, 1), (2, 3), (1, 3)]
    >>> make_scores = lambda pass_count: [1] * pass_count + [0] * (3 - pass_count)
    >>> difference = Difference((make_scores(a), make_scores(b)) for a, b in pass_counts)
    >>> round(difference.delta, 3), difference.p, difference.generalize_to_new_tasks().p
    (0.267, 0.1, 0.25)
    """

    unknown_count = 0
    extreme_cases: tuple[Difference, ...] = ()
    """The differences with the unknown scores at their worst and best for B, if all are bounded."""
    mean_ranges: tuple[Scale | None, Scale | None] = (None, None)
    """For A and for B, the range of the mean if provisional scores leave it undetermined."""
    _fixed_task_difference: Difference | None = None
    """The difference that `generalize_to_new_tasks` derived this one from."""

    def __init__(
        self,
        tasks: Iterable[TaskScores],
        scale: Scale | None = None,
        *,
        lower_is_better: bool = False,
        is_adaptive: bool = False,
    ) -> None:
        # Sorted, so that neither task names nor input order can affect the result.
        fixed_count = 1 if is_adaptive else 0
        self.tasks = sorted(
            (
                [*scores_a[:fixed_count], *sorted(scores_a[fixed_count:])],
                [*scores_b[:fixed_count], *sorted(scores_b[fixed_count:])],
            )
            for scores_a, scores_b in tasks
        )
        self.is_adaptive = is_adaptive
        sample = StratifiedSample.from_tasks(self.tasks)
        self.delta = sample.delta
        self.means = (
            fmean(sample.task_means[:, 0].tolist()),
            fmean(sample.task_means[:, 1].tolist()),
        )
        self.has_repeats = bool(sample.run_counts.max() > 2)
        self.direction = -1 if lower_is_better else 1
        """The sign of a `delta` that favors B."""
        low, high = scale or (0, 1)
        self.is_binary = bool(((sample.scores == low) | (sample.scores == high)).all())
        """Whether every score is an endpoint of the scale, so ranks and means are equivalent."""
        if not (scale or self.is_binary):
            low, high = UNBOUNDED
        self.scale = low, high
        min_score, max_score = sample.scores.min(), sample.scores.max()
        if min_score < low - sample.tolerance or max_score > high + sample.tolerance:
            raise ValueError(
                f"Scores range from {min_score:g} to {max_score:g}, outside scale={self.scale}."
            )
        self.is_bounded = high - low < inf
        # Computing with the higher-scoring arm as B makes swapping the arms an exact reflection.
        swapped_tasks = sorted((b, a) for a, b in self.tasks) if self.delta <= 0 else []
        self._is_symmetric = swapped_tasks == self.tasks
        self._is_swapped = self.delta < 0 or (self.delta == 0 and swapped_tasks < self.tasks)
        self._sample = StratifiedSample.from_tasks(swapped_tasks) if self._is_swapped else sample
        self._strata = self._sample
        if is_adaptive:
            self._strata = stratify_by_round(swapped_tasks if self._is_swapped else self.tasks)

    @property
    def delta_range(self) -> Scale | None:
        """The range of `delta` that `mean_ranges` allow, or None if both means are determined."""
        return subtract_ranges(self.means, self.mean_ranges)

    @property
    def tied_count(self) -> int:
        """The number of tasks that adaptive reps did not repeat."""
        tasks = self.extreme_cases[0].tasks if self.extreme_cases else self.tasks
        return sum(len(scores_a) == 1 for scores_a, _ in tasks) if self.is_adaptive else 0

    @cached_property
    def first_round(self) -> Difference:
        """The difference in the first rep, which is unbiased for all tasks if `is_adaptive`."""
        tasks = [(scores_a[:1], scores_b[:1]) for scores_a, scores_b in self.tasks]
        return Difference(tasks, self.scale, lower_is_better=self.direction < 0)

    def generalize_to_new_tasks(self) -> Difference:
        """Return this difference with tasks as the sampling unit, for a claim about new tasks.

        The tasks are treated as a random sample. The result's `p` is never below `self.p`. With one
        run per task and arm, the result is `self`.
        """
        if not self.has_repeats:
            return self
        generalized = copy(self)
        generalized.has_repeats = False
        generalized._fixed_task_difference = self
        generalized._sample = generalized._strata = self._sample.aggregate_by_task()
        one_sided_p = generalized._mean_p = _compute_upper_tail(generalized._sample)
        if not self.is_binary:
            rank_p = _compute_upper_tail(self._ranks.aggregate_by_task())
            one_sided_p = max(one_sided_p, rank_p)
        generalized.p = max(self.p, min(1.0, 2 * one_sided_p))
        return generalized

    @cached_property
    def p(self) -> float:
        """The two-sided p-value, small only if the mean and the ranks favor the same arm."""
        one_sided_p = self._mean_p if self.delta else 1.0
        if one_sided_p < 0.5 and self.is_adaptive:
            unbiased_delta = estimate_unbiased_delta(self.tasks, self._sample.tolerance)
            if unbiased_delta / self.delta < MIN_CONFIRMED_FRACTION - 1e-9:
                return 1.0
        if one_sided_p < 0.5 and not self.is_binary:
            ranks = rank_within_tasks(self._strata) if self.is_adaptive else self._ranks
            one_sided_p = max(
                one_sided_p,
                _compute_upper_tail(ranks),
                compute_brunner_munzel_p(self._strata, ranks),
            )
        return min(1.0, 2 * one_sided_p)

    @property
    def win_probability(self) -> float:
        """The probability that a run of B beats a run of A on the same task. Ties count half."""
        return 0.5 + self.direction * (-1 if self._is_swapped else 1) * self._ranks.delta

    @property
    def min_attainable_p(self) -> float:
        """The smallest p-value that any scores could give with these task and run counts."""
        # Above 1,000 tasks the result underflows to 0.
        run_counts = self._strata.run_counts[:1000].tolist()
        counts_b = self._strata.counts_b[:1000].tolist()
        return 2 / prod(map(comb, run_counts, counts_b, strict=True))

    def compute_test_interval(self, alpha: float) -> tuple[float, float]:
        """Compute the interval of differences that the test does not reject at the level `alpha`.

        It excludes 0 exactly when `p` is below `alpha`. It reflects the variation that was
        observed, and not failures too rare to have been seen. It may be infinite without a scale.
        """
        low, high = self._invert_test(alpha, self.p)
        if self._fixed_task_difference:
            # New tasks cannot be known better than the tasks that were run.
            fixed_low, fixed_high = self._fixed_task_difference.compute_test_interval(alpha)
            return min(low, fixed_low), max(high, fixed_high)
        if self.is_adaptive:
            # A tie in one rep can hide a difference, which only the first round's interval covers.
            first_low, first_high = self.first_round.compute_test_interval(alpha)
            low = low if low > 0 else min(low, first_low)
            high = high if high < 0 else max(high, first_high)
        return low, high

    def compute_interval(self, alpha: float) -> tuple[float, float]:
        """Compute the 1 - `alpha` confidence interval for the difference in means.

        On a bounded scale it is the worst-case bound: it allows for unobserved runs at the scale's
        endpoints, so it can contain 0 when `p` is small. Otherwise it is the set of shifts that the
        test of the mean does not reject, and may be infinite.
        """
        if self.is_adaptive and self.is_bounded:
            low, high = self.first_round.compute_interval(alpha)
            return min(low, self.delta), max(high, self.delta)
        if self.is_bounded:
            scale_width = self.scale[1] - self.scale[0]
            return self._restore_arm_order(
                *compute_gaffke_interval(self._sample, scale_width, alpha)
            )
        return self._invert_test(alpha, 2 * self._mean_p if self.delta else 1.0)

    def _invert_test(self, alpha: float, p: float) -> tuple[float, float]:
        """Return the shifts that the permutation test accepts, given `p` for a shift of 0."""
        sample = self._strata
        scale_width = self.scale[1] - self.scale[0]
        # If no scores vary, the scale is all that is known of their spread.
        score_step = self._sample.score_step or scale_width
        if score_step == inf:
            return UNBOUNDED
        low, high = ShiftThresholds(sample, score_step).compute_interval(alpha, p)
        delta = abs(self.delta)
        return self._restore_arm_order(
            max(min(low, delta), -scale_width), min(max(high, delta), max(scale_width, delta))
        )

    def _restore_arm_order(self, low: float, high: float) -> tuple[float, float]:
        """Convert an interval for the higher-scoring arm minus the other to one for B minus A."""
        low, high = float(low), float(high)
        if self._is_symmetric:
            return min(low, -high), max(high, -low)
        return (0.0 - high, 0.0 - low) if self._is_swapped else (low, high)

    @cached_property
    def _ranks(self) -> StratifiedSample:
        return rank_within_tasks(self._sample)

    @cached_property
    def _mean_p(self) -> float:
        return _compute_upper_tail(self._strata)


def subtract_ranges(
    means: tuple[float, float], ranges: tuple[Scale | None, Scale | None]
) -> Scale | None:
    """Return the range of B's mean minus A's, or None if neither of `means` has a range."""
    if ranges == (None, None):
        return None
    low_a, high_a = ranges[0] or (means[0], means[0])
    low_b, high_b = ranges[1] or (means[1], means[1])
    return low_b - high_a, high_b - low_a


def _compute_upper_tail(sample: StratifiedSample) -> float:
    """Return the permutation probability of a difference at least the observed one.

    It is exact where that is feasible, and otherwise a Monte Carlo estimate.
    """
    varying_sample = sample.drop_constant_tasks()
    if varying_sample is None:
        return 1.0
    upper_tail = compute_exact_upper_tail(varying_sample)
    if upper_tail is None:
        upper_tail = ShiftThresholds(varying_sample).upper_tail
    # Rounded, so that floating-point error cannot put an exact 0.05 below the threshold.
    return float(f"{upper_tail:.13g}")
