"""Format a study's figures, showing a range wherever unknown scores leave one undetermined."""

import re
from collections.abc import Iterable
from dataclasses import replace

from skillbench.analysis.cost_sentences import create_level_formatter
from skillbench.analysis.expectations import PART_LABELS, create_part_measure
from skillbench.analysis.measures import CHARGED_COST, RunTable
from skillbench.analysis.records import Analysis, ArmResult, Effect, SkillEffect, TaskEffect
from skillbench.formatting.amounts import AmountFormatter
from skillbench.graders.records import QUALITY
from skillbench.grading.scores import ScoredRun
from skillbench.report import filters
from skillbench.stats import UnknownScore

type MeanDifference = Effect | TaskEffect | SkillEffect
type Range = tuple[float, float]

UNKNOWN_LABEL = "unknown"
CHARGE = replace(CHARGED_COST, name="charged", label="charge", get_bounds=lambda _: None)
TRAILING_ZEROS_PATTERN = re.compile(r"\.0+\b")


class FigureFormatter:
    """The measures that the report shows, each with one number format for the whole study."""

    def __init__(self, table: RunTable, analysis: Analysis) -> None:
        self._outcome = table.outcome
        part_kinds = {part.kind for comparison in analysis.comparisons for part in comparison.parts}
        self.measures = table.measures | {CHARGE.name: CHARGE}
        self.measures |= {kind: create_part_measure(kind) for kind in sorted(part_kinds)}
        decimal_counts = _choose_decimal_counts(analysis)
        self.formats: dict[str, filters.UnitFormat] = {}
        for name, measure in self.measures.items():
            unit_format = filters.UNIT_FORMATS[measure.unit]
            decimal_count = max(unit_format.decimal_count, decimal_counts.get(measure.unit, 0))
            self.formats[name] = unit_format._replace(decimal_count=decimal_count)

    def get_measure_name(self, effect: MeanDifference) -> str:
        """Return the name of the measure that `effect` compares."""
        return self._outcome.name if isinstance(effect, SkillEffect) else effect.measure

    def get_run_range(self, run: ScoredRun, name: str) -> Range | None:
        """Return the bounds on the measure `name` in `run`, which are equal if it is known.

        Return None for a kind of expectation that the run's task does not have.
        """
        measure = self.measures[name]
        if name in PART_LABELS and not any(check.kind == name for check in run.score.checks):
            return None
        value = measure.get_value_or_unknown(run)
        # As in the analysis, a resource that is not the outcome has its recorded value.
        is_recorded = measure.lower_is_better and measure is not self._outcome
        if isinstance(value, UnknownScore) and not is_recorded:
            return max(value.low, measure.scale[0]), min(value.high, measure.scale[1])
        return measure.get_value(run), measure.get_value(run)

    def get_known_value(self, run: ScoredRun, name: str) -> float | None:
        """Return the value of the measure `name` in `run`, or None if it is unknown."""
        bounds = self.get_run_range(run, name)
        return bounds[0] if bounds and bounds[0] == bounds[1] else None

    def format_value(self, name: str, value: float | None, bounds: Range | None = None) -> str:
        """Format `value` of the measure `name`, or instead `bounds` if they are given and differ.

        Bounds that span the measure's scale are "unknown".
        """
        unit_format = self.formats[name]
        if not bounds or bounds[0] == bounds[1]:
            return filters.format_amount(bounds[0] if bounds else value, unit_format)
        if self._spans_scale(bounds[1] - bounds[0], name):
            return UNKNOWN_LABEL
        return " to ".join(filters.format_amount(bound, unit_format) for bound in bounds)

    def format_run_score(self, run: ScoredRun, name: str) -> str:
        """Format the grader's metric `name` in `run`: "75%", "9 of 14" or "unknown (4 to 9)"."""
        measure = self.measures[name]
        bounds = self.get_run_range(run, name)
        text = TRAILING_ZEROS_PATTERN.sub("", self.format_value(name, None, bounds))
        if text != UNKNOWN_LABEL and measure.unit == "points":
            text += f" of {measure.scale[1]:g}"
        if text != UNKNOWN_LABEL and self.get_known_value(run, name) is None:
            return f"{UNKNOWN_LABEL} ({text})"
        return text

    def format_arm_mean(self, arm: ArmResult, name: str) -> str:
        """Format the mean of the measure `name` over all runs of `arm`."""
        return self.format_value(name, arm.means.get(name), arm.mean_ranges.get(name))

    def format_mean(self, effect: MeanDifference, arm_index: int) -> str:
        """Format the control's mean in `effect` if `arm_index` is 0, and the arm's if it is 1."""
        return self.format_value(self.get_measure_name(effect), *get_mean(effect, arm_index))

    def format_delta(self, effect: MeanDifference) -> str:
        """Format the difference in `effect`: its range, or "unknown" if an arm's mean is that."""
        unit_format = self.formats[self.get_measure_name(effect)]
        if not effect.delta_range:
            return filters.format_difference(effect.delta, unit_format)
        if UNKNOWN_LABEL in (self.format_mean(effect, 0), self.format_mean(effect, 1)):
            return UNKNOWN_LABEL
        return filters.format_interval(effect.delta_range, unit_format)

    def has_interval(self, effect: MeanDifference) -> bool:
        """Return whether `effect` has an interval, and a difference to which that applies."""
        return effect.interval != (None, None) and self.format_delta(effect) != UNKNOWN_LABEL

    def format_interval(self, name: str, bounds: filters.Bounds) -> str:
        """Format `bounds`, the interval of a difference in the measure `name`."""
        if self.is_interval_vacuous(name, bounds):
            return "rules nothing out"
        return filters.format_interval(bounds, self.formats[name])

    def format_interval_caption(self, effect: MeanDifference, bounds: filters.Bounds) -> str:
        """Format the line under the difference in `effect`, whose interval is `bounds`.

        Under a range it says which of the two is the interval, and is empty if none applies.
        """
        text = self.format_interval(self.get_measure_name(effect), bounds)
        if not effect.delta_range:
            return text
        return f"interval {text}" if self.has_interval(effect) else ""

    def is_interval_vacuous(self, name: str, bounds: filters.Bounds) -> bool:
        """Return whether `bounds` include every difference that the measure `name` allows.

        It is False if a bound is None.
        """
        return self._spans_scale(min(-(bounds[0] or 0), bounds[1] or 0), name)

    def _spans_scale(self, width: float, name: str) -> bool:
        low, high = self.measures[name].scale
        return width >= high - low - filters.ZERO_TOLERANCE


def get_mean(effect: MeanDifference, arm_index: int) -> tuple[float | None, Range | None]:
    """Return the control's (`arm_index` 0) or the arm's mean in `effect`, and its range if any."""
    if arm_index:
        return effect.arm_mean, effect.arm_range
    return effect.control_mean, effect.control_range


def drop_zero_rows(effects: Iterable[Effect]) -> list[Effect]:
    """Return `effects` without those that are exactly 0 in both arms."""
    return [
        effect for effect in effects if effect.control_mean or effect.arm_mean or effect.delta_range
    ]


def _choose_decimal_counts(analysis: Analysis) -> dict[str, int]:
    """Return the number of decimals that the answers' sentences use, by unit.

    A figure then has one form in a sentence and in a table, and small means still subtract.
    """
    decimal_counts: dict[str, int] = {}
    for comparison in analysis.comparisons:
        effects = [effect for effect in comparison.resources if effect.unit in ("usd", "seconds")]
        formatters = {effect.unit: create_level_formatter(effect) for effect in effects}
        quality_effects = [effect for effect in comparison.secondary if effect.measure == QUALITY]
        for effect in filter(None, (*quality_effects, comparison.primary)):
            differences = filter(None, (effect.delta, *effect.interval))
            formatters[effect.unit] = AmountFormatter(effect.unit).fit_precision(*differences)
        for unit, formatter in formatters.items():
            decimal_counts[unit] = max(decimal_counts.get(unit, 0), formatter.decimal_count or 0)
    return decimal_counts
