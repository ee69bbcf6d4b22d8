"""Describe how an arm's cost, time and other resources compare with its control's."""

from skillbench.analysis.measures import (
    CHARGED_COST,
    RESOURCE_MEASURES,
    Measure,
    RunTable,
)
from skillbench.analysis.records import Effect
from skillbench.analysis.resources import is_saving_confounded
from skillbench.formatting.amounts import AmountFormatter
from skillbench.formatting.numbers import format_count, format_number
from skillbench.study.arms import ArmPair

CHARGED_COST_SENTENCE = "These costs are charges, which depend on the order of the runs."
# A smaller relative change is not worth a reader's attention, however significant it is.
MIN_RELATIVE_CHANGE = 0.005
MAX_UNKNOWN_COST_FRACTION = 0.02


def list_cost_sentences(table: RunTable, pair: ArmPair, effects: dict[str, Effect]) -> list[str]:
    """List sentences on whether the arm is cheaper and faster, and whether worse answers are why.

    `effects` has the per-run effects by measure name.
    """
    if inexact_count := _count_inexact_costs(table, pair):
        inexact_runs = format_count(inexact_count, "run")
        return [f"The change in cost is unknown, as a reply broke off in {inexact_runs}."]
    time_measure = RESOURCE_MEASURES["time"]
    cost, time = effects[table.cost.name], effects[time_measure.name]
    control_level, arm_level = _format_levels(cost)
    prices = f"({arm_level} a run, against {control_level})"
    cost_change, time_change = _describe_relative_change(cost), _describe_relative_change(time)
    cost_clause = f"It cost {cost_change}" if cost_change else "There was no clear change in cost"
    if time_change:
        time_clause = f", and it took {time_change} time"
    else:
        time_clause = ", with no clear change in time" if cost_change else " or in time"
    sentences = [f"{cost_clause} {prices}{time_clause}."]
    if any(
        change.endswith("less") and is_saving_confounded(table, measure, pair)
        for measure, change in ((table.cost, cost_change), (time_measure, time_change))
    ):
        sentences.append(describe_confounded_saving(table, pair))
    return sentences + list_charge_warnings(table.cost)


def describe_confounded_saving(table: RunTable, pair: ArmPair) -> str:
    """Warn that a saving may come from worse answers, with each arm's count of sound ones."""
    arm_runs, control_runs = map(table.list_arm_runs, (pair.arm, pair.control))
    unknown_count = sum(run.score.sound is None for run in (*arm_runs, *control_runs))
    arm_count, control_count = (
        f"{sum(run.score.sound is True for run in runs)} of {len(runs)}"
        for runs in (arm_runs, control_runs)
    )
    if unknown_count:
        return f"The saving may come from worse answers: {unknown_count:,} could not be verified."
    return f"The saving may come from worse answers ({arm_count} sound, against {control_count})."


def describe_resource(
    measure: Measure, run_effect: Effect, sound_answer_effect: Effect | None
) -> str:
    """Describe each arm's use of the resource `measure`, per run and per sound answer.

    `sound_answer_effect` is None if an arm has no sound answer.
    """

    def describe_levels(effect: Effect) -> str:
        control_level, arm_level = _format_levels(effect)
        unit_name = " seconds" if effect.unit == "seconds" else ""
        return f"The {effect.label} went from {control_level} to {arm_level}{unit_name}."

    sentences = [
        describe_levels(run_effect),
        describe_levels(sound_answer_effect)
        if sound_answer_effect
        else "It is unknown for a sound answer, as an arm has none.",
    ]
    return " ".join(sentences + list_charge_warnings(measure))


def list_charge_warnings(measure: Measure) -> list[str]:
    """Return a list of one warning if `measure` is the ledger's charge, or else an empty list."""
    return [CHARGED_COST_SENTENCE] if measure is CHARGED_COST else []


def create_level_formatter(effect: Effect) -> AmountFormatter:
    """Create the formatter for the means in `effect`, with digits to show a clear difference."""
    control_mean, arm_mean = effect.control_mean or 0, effect.arm_mean or 0
    size = max(control_mean, arm_mean) / 10
    if _describe_relative_change(effect):
        size = min(size, abs(arm_mean - control_mean))
    return AmountFormatter(effect.unit).fit_precision(size)


def _count_inexact_costs(table: RunTable, pair: ArmPair) -> int:
    """Count the runs of `pair` whose cost has only bounds, or return 0 if those are negligible."""
    runs = table.list_arm_runs(pair.control, pair.arm)
    widths = [high - low for low, high in filter(None, map(table.cost.get_bounds, runs))]
    total_usd = sum(map(table.cost.get_value, runs))
    return len(widths) if sum(widths) > MAX_UNKNOWN_COST_FRACTION * total_usd else 0


def _format_levels(effect: Effect) -> tuple[str, str]:
    """Format the control's and the arm's means."""
    format_level = create_level_formatter(effect).format_level
    return format_level(effect.control_mean or 0), format_level(effect.arm_mean or 0)


def _describe_relative_change(effect: Effect) -> str:
    """Return "9% more" or "40% less", or "" unless the arms differ significantly and noticeably."""
    delta, control_mean = effect.delta or 0, effect.control_mean or 0
    if not effect.differs or abs(delta) < MIN_RELATIVE_CHANGE * control_mean:
        return ""
    direction = "more" if delta > 0 else "less"
    if not control_mean:
        return direction
    percentage = max(1, round(100 * abs(delta) / control_mean))
    return f"{format_number(percentage)}% {direction}"
