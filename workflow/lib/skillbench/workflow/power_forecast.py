"""Forecast which effects a study can detect, and the reps that a given effect needs."""

from dataclasses import dataclass
from functools import cached_property
from itertools import count
from math import ceil, isfinite, sqrt
from statistics import fmean, pstdev, variance
from typing import Any, NamedTuple

from skillbench.analysis.measures import RunTable
from skillbench.graders.records import QUALITY
from skillbench.grading.scores import Scores
from skillbench.stats import (
    compute_minimum_detectable_effect,
    compute_reps_for_effect,
    compute_reps_for_no_worse,
)
from skillbench.stats.adaptive import compute_repeated_rep_count
from skillbench.study.plan import Plan
from skillbench.tasks.task import Task
from skillbench.workflow.allocation import guess_repeated_count
from skillbench.workflow.amounts import OutcomeScale
from skillbench.workflow.screen import Screen

# The guessed SD as a fraction of `OutcomeScale.extent`. A share's is that of a pass or fail.
SD_FRACTION_BY_UNIT = {"share": 0.45, "points": 0.2, "usd": 0.35, "seconds": 0.35}
# PyMC Labs' published SD of the total score over five tasks.
MAX_POINTS_SD = 2.0
TRIES_SD = 1.0
EXPECTATION_CORRELATION = 0.3
"""The guessed correlation between the marks of two expectations in one run."""
DEFAULT_MARGIN_FRACTION = 0.1
"""The margin that is assumed if `margin` is not set, as a fraction of the score's scale."""


class SdEstimate(NamedTuple):
    """The SDs of a measure between runs of one task and arm."""

    task_sds: list[float]
    """In the order of `Plan.tasks`."""
    basis: str
    """A phrase with their size and source."""


@dataclass(frozen=True)
class PowerModel:
    """Computes the power of a paid plan, from the last paid `scores`, `screen` or a guess."""

    plan: Plan
    screen: Screen | None
    scores: Scores | None
    power: float

    def compute_detectable_effect(self, scale: OutcomeScale, sds: SdEstimate) -> float | None:
        """Return the smallest effect that the planned reps detect, or None if none fits `scale`."""
        effect = compute_minimum_detectable_effect(
            sds.task_sds, self._get_effective_reps(self.plan.config.reps), **self._test_options
        )
        fits_scale = scale.measure.lower_is_better or effect <= scale.extent
        return effect if isfinite(effect) and fits_scale else None

    def compute_effect_reps(self, effect: float, sds: SdEstimate) -> int | None:
        """Return the fewest reps that detect `effect`, or None if that takes too many."""
        rep_count = compute_reps_for_effect(effect, sds.task_sds, **self._test_options)
        if rep_count is None or (self._has_only_ties and rep_count > 1):
            return None
        return next(n for n in count(rep_count) if self._get_effective_reps(n) >= rep_count)

    def get_margin(self, scale: OutcomeScale) -> float:
        """Return the `margin` setting, or else the margin that is assumed on `scale`."""
        return self.plan.config.margin or DEFAULT_MARGIN_FRACTION * scale.extent

    def compute_no_worse_reps(self, scale: OutcomeScale, sds: SdEstimate) -> int | None:
        """Return the fewest reps that show `no_worse` for equal arms, or None if none can."""
        if self.plan.skipped or self.plan.is_adaptive:
            return None
        return compute_reps_for_no_worse(
            self.get_margin(scale), sds.task_sds, scale.measure.scale, **self._test_options
        )

    def estimate_sds(self, scale: OutcomeScale, stated_sd: float | None = None) -> SdEstimate:
        """Estimate each task's SD of the measure of `scale`.

        One source serves all tasks, the first usable of: `stated_sd`; `scores`, with the mean
        variance for a task that it lacks; `screen`, for soundness and quality only; a guess.
        """
        tasks = self.plan.tasks
        measure = scale.measure
        if stated_sd is not None:
            basis = f"an SD of {scale.format_amount(stated_sd)}, as stated"
            return SdEstimate([stated_sd] * len(tasks), basis)
        variance_by_task = self._compute_task_variances(scale)
        if any(variance_by_task.values()):
            mean_variance = fmean(variance_by_task.values())
            sds = [sqrt(variance_by_task.get(task, mean_variance)) for task in tasks]
            source = "from stored paid runs"
        elif self.screen and self.screen.tasks and measure.name in ("sound", QUALITY):
            # With one run per task, the variance between tasks is included, so this overestimates.
            # Both ends of the scale are added, as a few equal scores do not show a variance of 0.
            values = [
                float(not task.has_headroom) if measure.name == "sound" else task.quality
                for task in self.screen.tasks.values()
            ]
            sds = [pstdev([*values, *measure.scale])] * len(tasks)
            source = "from the screen"
        else:
            sds = [_guess_sd(assignment.task, scale) for assignment in tasks.values()]
            source = "which is a guess"
        pooled_sd = sqrt(fmean(sd**2 for sd in sds))
        return SdEstimate(sds, f"an SD of {scale.format_amount(pooled_sd, 2)}, {source}")

    def _get_effective_reps(self, max_reps: int) -> int:
        """Return the reps of a task that is repeated, if the setting `reps` were `max_reps`.

        With `adaptive_reps` they decide the power, provided that the effect is on those tasks.
        """
        if not self.plan.is_adaptive:
            return max_reps
        if self._has_only_ties:
            return 1
        return compute_repeated_rep_count(self._repeated_count, len(self.plan.tasks), max_reps)

    @property
    def _has_only_ties(self) -> bool:
        return self.plan.is_adaptive and not self._repeated_count

    @cached_property
    def _repeated_count(self) -> int:
        return ceil(guess_repeated_count(self.plan))

    @property
    def _test_options(self) -> dict[str, Any]:
        return {
            "alpha": self.plan.config.alpha,
            "power": self.power,
            "comparison_count": max(1, len(self.plan.pairs)),
            "stop_early": self.plan.config.stop_early,
        }

    def _compute_task_variances(self, scale: OutcomeScale) -> dict[str, float]:
        """Return the mean within-arm variance of the measure in `scores`, by task.

        Only arms with one of the plan's models count, and tasks without two runs in any such arm
        are omitted. The result is empty if `scores` is None or lacks the measure on this scale.
        """
        if self.scores is None:
            return {}
        table = RunTable(self.scores)
        measure = table.measures.get(scale.measure.name)
        if measure is None or measure.scale != scale.measure.scale:
            return {}
        models = {arm.model for arm in self.plan.arms.values()}
        arm_names = [arm.name for arm in self.scores.design.arms if arm.model in models]
        variance_by_task = {}
        for task in self.plan.tasks:
            arm_samples = [table.get_values(measure, task, arm_name) for arm_name in arm_names]
            if variances := [variance(sample) for sample in arm_samples if len(sample) > 1]:
                variance_by_task[task] = fmean(variances)
        return variance_by_task


def _guess_sd(task: Task, scale: OutcomeScale) -> float:
    """Guess the SD of the measure of `scale` between runs of `task` in one arm."""
    measure = scale.measure
    if measure.unit == "tries":
        return TRIES_SD
    sd = SD_FRACTION_BY_UNIT[measure.unit] * scale.extent
    if measure.unit == "points":
        return min(sd, MAX_POINTS_SD)
    mark_count = sum(expectation.is_scored for expectation in task.expectations)
    if measure.name == QUALITY and mark_count:
        # An eval's quality is the mean of its marks.
        return sd * sqrt((1 + (mark_count - 1) * EXPECTATION_CORRELATION) / mark_count)
    return sd
