"""Worst-case bounds for unknown scores, which assume only their range (Manski 1990, AER 80)."""

from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from math import inf, isfinite
from statistics import fmean

from skillbench.stats.difference import UNBOUNDED, Difference
from skillbench.stats.sample import Scale


@dataclass(frozen=True)
class UnknownScore:
    """A score that is known only to lie from `low` to `high`, and within the scale."""

    low: float = -inf
    high: float = inf
    provisional: float | None = None
    """The value that the point estimate uses. If None, the estimate excludes the run."""


type PartialScores = Sequence[float | UnknownScore]
"""The scores of one task in one arm, any of which may be unknown."""


class IncompleteDifference(Difference):
    """A difference whose `p` and interval are valid for any values of its unknown scores.

    The point estimate uses the known and provisional scores, on the tasks that have one in both
    arms.

    >>> tasks = [([0, 0, 0], [1, 1, UnknownScore()])] * 5
    >>> difference = IncompleteDifference(tasks)
    >>> difference.delta, [round(case.delta, 2) for case in difference.extreme_cases]
    (1.0, [0.67, 1.0])
    """

    def __init__(
        self,
        tasks: Iterable[tuple[PartialScores, PartialScores]],
        scale: Scale | None = None,
        *,
        lower_is_better: bool = False,
        is_adaptive: bool = False,
    ) -> None:
        all_tasks = list(tasks)
        available = [(list_available_scores(a), list_available_scores(b)) for a, b in all_tasks]
        options = {"lower_is_better": lower_is_better, "is_adaptive": is_adaptive}
        super().__init__(filter(all, available), scale, **options)
        self.unknown_count = sum(
            isinstance(score, UnknownScore) for a, b in all_tasks for score in (*a, *b)
        )
        if not self.unknown_count:
            return

        estimated_tasks = list(compress(all_tasks, map(all, available)))
        self.mean_ranges = (
            compute_mean_range([a for a, _ in estimated_tasks], self.scale),
            compute_mean_range([b for _, b in estimated_tasks], self.scale),
        )
        min_delta_tasks = [
            (_impute_max(a, self.scale), _impute_min(b, self.scale)) for a, b in all_tasks
        ]
        max_delta_tasks = [
            (_impute_min(a, self.scale), _impute_max(b, self.scale)) for a, b in all_tasks
        ]
        cases = [min_delta_tasks, max_delta_tasks]
        if lower_is_better:
            cases.reverse()
        if all(isfinite(score) for case in cases for a, b in case for score in (*a, *b)):
            self.extreme_cases = tuple(Difference(case, self.scale, **options) for case in cases)
        self.is_binary = self.is_binary and all(case.is_binary for case in self.extreme_cases)

    @cached_property
    def p(self) -> float:
        """The larger p-value of the extreme cases, or 1 unless both have the sign of `delta`."""
        if not self.unknown_count:
            return super().p
        cases = self.extreme_cases
        if cases and all(case.delta * self.delta > 0 for case in cases):
            return max(case.p for case in cases)
        return 1.0

    def compute_test_interval(self, alpha: float) -> tuple[float, float]:
        """Compute the smallest interval that contains `delta` and both extreme cases' intervals."""
        if not self.unknown_count:
            return super().compute_test_interval(alpha)
        return self._join_intervals(
            case.compute_test_interval(alpha) for case in self.extreme_cases
        )

    def compute_interval(self, alpha: float) -> tuple[float, float]:
        """Compute the smallest interval that contains `delta` and both extreme cases' bounds."""
        if not self.unknown_count:
            return super().compute_interval(alpha)
        return self._join_intervals(case.compute_interval(alpha) for case in self.extreme_cases)

    def generalize_to_new_tasks(self) -> Difference:
        """Return this difference and its extreme cases with tasks as the sampling unit."""
        if not self.unknown_count:
            return super().generalize_to_new_tasks()
        generalized = copy(super().generalize_to_new_tasks())
        generalized.extreme_cases = tuple(
            case.generalize_to_new_tasks() for case in self.extreme_cases
        )
        generalized.p = max([self.p, *(case.p for case in generalized.extreme_cases)])
        return generalized

    def _join_intervals(self, intervals: Iterable[Scale]) -> tuple[float, float]:
        """Return the smallest interval around `delta` and `intervals`, or infinite without any."""
        bounds = [bound for interval in intervals for bound in interval] or UNBOUNDED
        return min(*bounds, self.delta), max(*bounds, self.delta)


def _impute_min(scores: PartialScores, scale: Scale) -> list[float]:
    """Replace each unknown score with the lowest value that its range and `scale` allow."""
    return [
        max(score.low, scale[0]) if isinstance(score, UnknownScore) else score for score in scores
    ]


def _impute_max(scores: PartialScores, scale: Scale) -> list[float]:
    """Replace each unknown score with the highest value that its range and `scale` allow."""
    return [
        min(score.high, scale[1]) if isinstance(score, UnknownScore) else score for score in scores
    ]


def list_available_scores(scores: PartialScores) -> list[float]:
    """Return the known scores, and the provisional values of the unknown scores that have one."""
    values = (score.provisional if isinstance(score, UnknownScore) else score for score in scores)
    return [value for value in values if value is not None]


def compute_mean_range(tasks: Sequence[PartialScores], scale: Scale) -> Scale | None:
    """Return the range of one arm's mean over `tasks`, or None if no score is provisional.

    Like the point estimate, it excludes the unknown scores that have no provisional value. Each
    task must have a known or provisional score.

    >>> compute_mean_range([[1, UnknownScore(provisional=0)], [1, UnknownScore()]], (0, 1))
    (0.75, 1.0)
    """
    estimated_tasks = [
        [
            score
            for score in scores
            if not isinstance(score, UnknownScore) or score.provisional is not None
        ]
        for scores in tasks
    ]
    low, high = (
        fmean([fmean(impute_scores(scores, scale)) for scores in estimated_tasks])
        for impute_scores in (_impute_min, _impute_max)
    )
    return (low, high) if low < high else None
