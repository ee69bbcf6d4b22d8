"""Derive verdicts from p-values and intervals, corrected for multiplicity and interim checks."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import inf, isfinite
from typing import Literal

from skillbench.stats.difference import Difference
from skillbench.stats.sequential import adjust_p_for_interim_checks, compute_pocock_level

# A plain alias, because `typing.get_args` lists the choices of `--require`.
Verdict = Literal["helps", "harms", "no_worse", "cannot_tell"]


@dataclass(frozen=True)
class Inference:
    """A difference, with its `p` and intervals corrected for the family and the interim checks.

    In every method, `margin` is the non-inferiority margin: a loss in the mean below it counts as
    `no_worse`.
    """

    difference: Difference
    p: float
    nominal_level: float
    """The significance threshold for the uncorrected `difference.p`."""

    @cached_property
    def test_interval(self) -> tuple[float, float]:
        """The interval for B minus A to show. It excludes 0 exactly if `is_significant`."""
        low, high = self.difference.compute_test_interval(self.nominal_level)
        # With unknown scores, `p` also requires the estimate and both extreme cases to agree.
        return (low, high) if self.is_significant else (min(low, 0.0), max(high, 0.0))

    @cached_property
    def interval(self) -> tuple[float, float]:
        """The interval that decides `no_worse`: on a scale, the worst-case bound on B minus A."""
        return self.difference.compute_interval(self.nominal_level)

    @property
    def is_significant(self) -> bool:
        """Whether the arms differ significantly, in either direction."""
        return self.difference.p < self.nominal_level

    @property
    def max_loss(self) -> float:
        """The upper confidence bound on how much worse B's mean is than A's.

        It is infinite on an unbounded scale, where a rare run could have any score.
        """
        if not self.difference.is_bounded:
            return inf
        return -min(self.difference.direction * bound for bound in self.interval)

    def verdict(self, margin: float | None = None) -> Verdict:
        """Return the verdict on B against A. A significant loss is `harms` even within `margin`."""
        if self.is_significant:
            return "helps" if self.difference.direction * self.difference.delta > 0 else "harms"
        return "no_worse" if margin is not None and self.max_loss < margin else "cannot_tell"

    def list_extreme_verdicts(self, margin: float | None = None) -> list[Verdict]:
        """Return the verdicts with the unknown scores at their worst and at their best for B.

        The list is empty if no score is unknown, or if an unknown score is unbounded.
        """
        return [
            Inference(case, case.p, self.nominal_level).verdict(margin)
            for case in self.difference.extreme_cases
        ]

    def is_verdict_robust(self, margin: float | None = None) -> bool:
        """Return whether the verdict is the same for all possible values of the unknown scores.

        It is False if an unknown score is unbounded. If it is False, callers must report no
        verdict.
        """
        if not self.difference.unknown_count:
            return True
        return len(set(self.list_extreme_verdicts(margin))) == 1

    def list_satisfied_verdicts(self, margin: float | None = None) -> tuple[Verdict, ...]:
        """Return the `--require` values that this satisfies: the verdict, plus any it implies.

        `helps` is about the win probability, and a few crashes can still lower the mean. It implies
        `no_worse` only if the interval also excludes a loss of `margin` (any loss, if that is None)
        or if the scores are binary, where the win probability and the mean are equivalent. With
        adaptive reps that is not enough, as a loss can hide in the tasks that were not repeated.
        """
        verdict = self.verdict(margin)
        is_mean_tested = self.difference.is_binary and not self.difference.is_adaptive
        if verdict == "helps" and (is_mean_tested or self.max_loss < (margin or 0)):
            return "helps", "no_worse"
        return (verdict,)

    def can_stop_early(self, margin: float | None = None) -> bool:
        """Return whether the verdict is robust and conclusive, so that the experiment may stop.

        With a `margin` on a bounded scale, that requires `harms` or `no_worse` to be satisfied.
        Otherwise it requires a significant difference.
        """
        if not self.is_verdict_robust(margin):
            return False
        if margin is None or not self.difference.is_bounded:
            return self.is_significant
        return not {"harms", "no_worse"}.isdisjoint(self.list_satisfied_verdicts(margin))

    def to_dict(self) -> dict[str, float | None]:
        """Return `p` and both intervals for JSON, which has no infinity: such a bound is None."""
        keys = ("low", "high", "test_low", "test_high")
        bounds = zip(keys, (*self.interval, *self.test_interval), strict=True)
        return {"p": self.p} | {key: bound if isfinite(bound) else None for key, bound in bounds}


def is_requirement_met(satisfied: Collection[Verdict], required: Collection[Verdict]) -> bool:
    """Return whether `required` is empty or has a verdict in common with `satisfied`."""
    return not required or not set(required).isdisjoint(satisfied)


def infer(
    family: Sequence[Difference], alpha: float = 0.05, *, max_reps: int | None = None
) -> list[Inference]:
    """Test each difference in `family`, with a family-wise error rate of at most `alpha`.

    Return one inference per difference, in order. Pass `max_reps` if the experiment could have
    stopped after any rep (one run of every task in each arm) up to that number.

    >>> [result] = infer([Difference([([1, 2, 3], [5, 6, 7]), ([4, 4, 5], [6, 8, 9])])])
    >>> result.verdict(), result.p
    ('helps', 0.005)
    """
    adjusted_p_values = apply_holm_correction(
        [adjust_p_for_interim_checks(difference.p, max_reps) for difference in family]
    )
    # Intervals use the level of the step at which Holm's procedure stopped.
    unrejected_count = max(1, sum(p >= alpha for p in adjusted_p_values))
    nominal_level = compute_pocock_level(alpha / unrejected_count, max_reps)
    return [
        Inference(difference, p, nominal_level)
        for difference, p in zip(family, adjusted_p_values, strict=True)
    ]


def apply_holm_correction(p_values: Sequence[float]) -> list[float]:
    """Return the adjusted `p_values`, in order (Holm 1979, Scandinavian Journal of Statistics 6).

    >>> apply_holm_correction([0.01, 0.04, 0.03])
    [0.03, 0.06, 0.06]
    """
    adjusted_p_values = [1.0] * len(p_values)
    running_maximum = 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        running_maximum = max(running_maximum, (len(p_values) - rank) * p_values[index])
        adjusted_p_values[index] = min(1.0, running_maximum)
    return adjusted_p_values
