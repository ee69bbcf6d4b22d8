"""Estimate the difference between two arms in one measure, overall and per task."""

from collections.abc import Mapping
from dataclasses import asdict
from itertools import chain
from statistics import fmean
from typing import Any

from skillbench.analysis.measures import SOUNDNESS, Measure, RunTable
from skillbench.analysis.records import (
    Effect,
    Proportion,
    StandardizedEffect,
    TaskEffect,
)
from skillbench.grading.scores import Design
from skillbench.stats import Difference, Inference, descriptive, infer
from skillbench.stats.difference import subtract_ranges
from skillbench.study.arms import ArmPair


def infer_family[Key](
    design: Design, differences: Mapping[Key, Difference], family_size: int = 0
) -> dict[Key, Inference]:
    """Test `differences` as one family, under the design's alpha and interim checks.

    Holm's correction is for at least `family_size` tests, so that a comparison that cannot be
    tested never makes a claim in another easier.
    """
    placeholders = [Difference([([0], [0])])] * (family_size - len(differences))
    max_reps = design.reps if design.stop_early else None
    inferences = infer([*differences.values(), *placeholders], design.alpha, max_reps=max_reps)
    return dict(zip(differences, inferences, strict=False))


def infer_difference(design: Design, difference: Difference) -> Inference:
    """Test one `difference` under the design's alpha and interim checks, without Holm's method."""
    return infer_family(design, {0: difference})[0]


def estimate_proportion(count: int, total_count: int, alpha: float) -> Proportion | None:
    """Return `count` out of `total_count` with its exact interval, or None if the total is 0."""
    if not total_count:
        return None
    low, high = descriptive.compute_clopper_pearson_interval(count, total_count, alpha)
    return Proportion(count=count, of=total_count, share=count / total_count, low=low, high=high)


def build_effect(measure: Measure, inference: Inference) -> Effect:
    """Build the `Effect` record for `inference` on `measure`, adding Cohen's d."""
    difference = inference.difference
    control_values, arm_values = (
        list(chain.from_iterable(groups)) for groups in zip(*difference.tasks, strict=True)
    )
    effect_size, test_effect_size = (
        descriptive.standardize_difference(difference.delta, interval, control_values, arm_values)
        for interval in (inference.interval, inference.test_interval)
    )
    return Effect(
        **inference.to_dict(),
        **get_unknown_ranges(difference),
        measure=measure.name,
        label=measure.label,
        unit=measure.unit,
        lower_is_better=measure.lower_is_better,
        control_mean=difference.means[0],
        arm_mean=difference.means[1],
        delta=difference.delta,
        differs=inference.is_significant,
        p_unadjusted=difference.p,
        standardised=None
        if difference.delta_range
        else _convert_effect_size(effect_size, test_effect_size),
    )


def get_unknown_ranges(difference: Difference) -> dict[str, Any]:
    """Return the fields of `UnknownRanges` for `difference`."""
    control_range, arm_range = difference.mean_ranges
    return {
        "control_range": control_range,
        "arm_range": arm_range,
        "delta_range": difference.delta_range,
    }


def compute_task_effect(table: RunTable, measure: Measure, pair: ArmPair, task: str) -> TaskEffect:
    """Compute the arm's mean minus the control's in `measure` on `task`, with its interval.

    The interval is clipped to plus or minus the scale's width. Except for soundness, it is None if
    the values vary within neither arm. If either arm has no run on `task`, only the run counts and
    the other arm's mean are set. With an unknown score there are only ranges.
    """
    control_values = table.get_values(measure, task, pair.control)
    arm_values = table.get_values(measure, task, pair.arm)
    control_range = table.compute_mean_range(measure, [task], pair.control)
    arm_range = table.compute_mean_range(measure, [task], pair.arm)
    effect = TaskEffect(
        task=task,
        measure=measure.name,
        control_runs=len(control_values),
        arm_runs=len(arm_values),
        control_mean=fmean(control_values) if control_values and not control_range else None,
        arm_mean=fmean(arm_values) if arm_values and not arm_range else None,
        control_range=control_range,
        arm_range=arm_range,
    )
    if not (control_values and arm_values):
        return effect
    means = fmean(control_values), fmean(arm_values)
    if delta_range := subtract_ranges(means, (control_range, arm_range)):
        return effect.model_copy(update={"delta_range": delta_range})
    compute_interval = (
        descriptive.compute_newcombe_interval
        if measure is SOUNDNESS
        else descriptive.compute_t_interval
    )
    interval = compute_interval(control_values, arm_values, table.design.alpha)
    effect_size = descriptive.compute_cohens_d(control_values, arm_values, table.design.alpha)
    scale_width = measure.scale[1] - measure.scale[0]
    return effect.model_copy(
        update={
            "delta": means[1] - means[0],
            "low": interval and float(max(interval[0], -scale_width)),
            "high": interval and float(min(interval[1], scale_width)),
            "standardised": _convert_effect_size(effect_size, effect_size),
        }
    )


def _convert_effect_size(
    size: descriptive.EffectSize | None, test_size: descriptive.EffectSize | None
) -> StandardizedEffect | None:
    """Return the JSON record of `size` with the bounds of `test_size`, or None if undefined."""
    if size is None or test_size is None:
        return None
    return StandardizedEffect(
        **asdict(size), test_low=test_size.low, test_high=test_size.high, band=size.magnitude
    )
