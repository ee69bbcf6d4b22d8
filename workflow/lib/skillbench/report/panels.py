"""The data and axes of each comparison's plots, shared by the HTML page and the SVG files."""

from collections.abc import Iterable
from math import isfinite

from skillbench.analysis.measures import SOUNDNESS, Measure, RunTable
from skillbench.analysis.records import (
    Analysis,
    Comparison,
    Effect,
    Hierarchy,
    InferenceSummary,
    PosteriorEstimate,
    TaskEffect,
)
from skillbench.graders.records import QUALITY
from skillbench.report.axes import Axis

type IntervalRecord = InferenceSummary | TaskEffect | PosteriorEstimate

HEADLINE_MEASURES = (QUALITY, "cost_usd", "wall_seconds")


class ComparisonPanel:
    """One comparison, joined with its arms' summaries and its hierarchical estimates."""

    def __init__(
        self, comparison: Comparison, analysis: Analysis, hierarchy: Hierarchy | None
    ) -> None:
        self.comparison = comparison
        self.answer = comparison.answer or (comparison.sentence,)
        """A `verdict.json` from an earlier release has only the sentence."""
        self.number = analysis.comparisons.index(comparison) + 1
        self.arms = comparison.control, comparison.arm
        self.arm_results = [arm for name in self.arms for arm in analysis.arms if arm.name == name]
        self.task_effects = {effect.task: effect for effect in comparison.tasks}
        candidates = hierarchy.comparisons if hierarchy and not comparison.blocked else ()
        self.pooled = next(
            (pooled for pooled in candidates if (pooled.control, pooled.arm) == self.arms), None
        )
        """The hierarchical model's estimates. None if there are none or the pair is blocked."""

    def get_pooled_effect(self, task: str) -> PosteriorEstimate | None:
        """Return the model's estimate for `task`, unless there is none or a score is unknown."""
        effect = self.task_effects.get(task)
        if not self.pooled or (effect and effect.delta_range):
            return None
        return self.pooled.tasks.get(task)

    @property
    def score_effects(self) -> list[Effect]:
        """The effect on the outcome unless that is a resource, then the secondary effects."""
        effects = list(self.comparison.secondary)
        primary = self.comparison.primary
        if primary and not primary.lower_is_better:
            effects.insert(0, primary)
        return list({effect.measure: effect for effect in effects}.values())

    @property
    def headline_effects(self) -> list[Effect]:
        """The effects on the outcome, quality, cost and time, but not on soundness."""
        comparison = self.comparison
        effects = filter(None, (comparison.primary, *comparison.secondary, *comparison.resources))
        return list(
            {
                effect.measure: effect
                for effect in effects
                if effect.measure in HEADLINE_MEASURES
                or (effect is comparison.primary and effect.measure != SOUNDNESS.name)
            }.values()
        )

    @property
    def supporting_sentences(self) -> list[str]:
        """The sentences that add to the answer, for the evidence below it."""
        comparison = self.comparison
        if not comparison.primary:
            return []
        sentences = [comparison.parts_sentence, comparison.worst_case_sentence]
        # Without a verdict, the answer itself gives the range that the unknown scores allow.
        if not comparison.provisional:
            sentences.append(comparison.new_tasks_sentence)
            sentences.append(comparison.missing.sentence if comparison.missing else None)
        return list(filter(None, sentences))

    @property
    def claims(self) -> list[tuple[str, str, InferenceSummary, str]]:
        """The two tests of the overall difference: (name, description, result, CSS class).

        The list is empty if the arms could not be compared.
        """
        comparison = self.comparison
        if not comparison.primary:
            return []
        return [
            ("On these tasks", "if they were run again", comparison.on_these_tasks, "these"),
            ("On new tasks", "others like these", comparison.on_new_tasks, "new"),
        ]


def build_shared_axes(
    panels: list[ComparisonPanel], table: RunTable, margin: float | None
) -> dict[str, Axis]:
    """Build the plots' axes, by template variable. All `panels` share them, to be comparable.

    `margin` is the non-inferiority margin, signed as a loss. Unless it is None, the axes of the
    differences in the outcome include it.
    """
    max_outcome = table.outcome.scale[1]
    criteria = [measure for measure in table.measures.values() if measure.role == "criterion"]
    max_points = max((criterion.scale[1] for criterion in criteria), default=1)
    overall_values = [margin]
    task_values = []
    criterion_values = []
    for panel in panels:
        comparison = panel.comparison
        overall_values += _list_deltas(filter(None, [comparison.primary]))
        overall_values += _list_bounds(
            [comparison.on_these_tasks, comparison.on_new_tasks], max_outcome
        )
        task_values += _list_deltas(comparison.tasks)
        task_values += _list_bounds(comparison.tasks, max_outcome)
        if pooled := panel.pooled:
            estimates = filter(None, (*pooled.tasks.values(), pooled.new_task_effect))
            task_values += _list_bounds(estimates, max_outcome)
        criterion_values += _list_deltas(comparison.criteria)
        criterion_values += _list_bounds(comparison.criteria, max_points)
    return {
        "verdict_axis": _build_difference_axis(overall_values, max_outcome),
        "task_axis": _build_difference_axis(overall_values + task_values, max_outcome),
        "criteria_axis": _build_difference_axis(criterion_values, max_points),
        "points_axis": Axis.from_max_score(max_points),
        "outcome_axis": _build_measure_axis(table.outcome, table),
        "quality_axis": _build_measure_axis(table.measures[QUALITY], table),
        "cost_axis": _build_measure_axis(table.measures["cost_usd"], table),
    }


def _build_measure_axis(measure: Measure, table: RunTable) -> Axis:
    """Build an axis for the full scale of `measure`, or for the runs' values if it is unbounded."""
    if isfinite(measure.scale[1]):
        return Axis.from_max_score(measure.scale[1])
    return Axis.from_values([0.01, *map(measure.get_value, table.list_arm_runs())])


def _list_deltas(effects: Iterable[Effect | TaskEffect]) -> list[float | None]:
    """List the difference in each of `effects`, or both ends of its range if it has one."""
    return [delta for effect in effects for delta in effect.delta_range or [effect.delta]]


def _list_bounds(records: Iterable[IntervalRecord], limit: float) -> list[float | None]:
    """List the bounds of the intervals in `records` whose magnitude is below `limit`.

    A bound at the limit of the scale excludes nothing, so it must not extend the axis. It is drawn
    as an arrow.
    """
    bounds = [bound for record in records for bound in record.interval]
    return [bound for bound in bounds if bound is not None and abs(bound) < limit]


def _build_difference_axis(values: list[float | None], limit: float) -> Axis:
    """Build an axis that includes zero and `values`, padded on both sides. None is ignored.

    The range is clamped to plus or minus `limit`, and then extended to round ticks.
    """
    numbers = [0.0, *(value for value in values if value is not None)]
    padding = (max(numbers) - min(numbers)) / 50
    low = max(min(numbers) - padding, -limit)
    high = min(max(numbers) + padding, limit)
    return Axis.from_values([low, high])
