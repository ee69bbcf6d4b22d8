"""Describe a forecast as the labelled rows that `skillbench plan` prints."""

import math
from collections.abc import Iterator

from skillbench.formatting.numbers import format_count
from skillbench.stats.power import MAX_REPS
from skillbench.study.config import MAX_RUN_COUNT
from skillbench.study.plan import Plan
from skillbench.workflow.allocation import count_max_runs, find_rep_counts, guess_repeated_count
from skillbench.workflow.forecast import Assumptions, Forecast, Requirement
from skillbench.workflow.progress import describe_unknown_spend, format_duration
from skillbench.workflow.review import describe_missing_power
from skillbench.workflow.run_estimates import GUESS_BASIS

HUGE_EFFECT_FRACTION = 0.3
"""An effect is huge above this fraction of `OutcomeScale.extent`."""

type Row = tuple[str, str]
"""A label and its text. The label is empty in a row that continues the previous one."""


def generate_cost_rows(plan: Plan, forecast: Forecast, assumptions: Assumptions) -> Iterator[Row]:
    """Yield the rows for the remaining runs, the cost, the budget, the duration and the screen."""
    config = plan.config
    factors = ((len(plan.tasks), "task"), (len(plan.arms), "arm"), (config.reps, "rep"))
    design = " x ".join(format_count(count, noun) for count, noun in factors)
    run_counts = f"{forecast.due_run_count:,} of {forecast.planned_run_count:,}"
    if plan.is_adaptive:
        design += ", but 1 rep of a task that ties"
        if not find_rep_counts(plan):
            run_counts = f"about {run_counts}, and at most {count_max_runs(plan):,}"
    run_counts += f" ({design})"
    yield "Runs to do", run_counts + (", or fewer if it stops early" if config.stop_early else "")
    yield "Cost", f"about {_format_usd(forecast.total_usd)}"
    yield from (("", line) for line in _generate_cost_lines(plan, forecast))
    budget = f"${forecast.spent_usd:,.2f} of ${forecast.budget_usd:,.2f} is spent"
    if spend_parts := describe_unknown_spend(plan):
        budget += f" ({spend_parts})"
    if forecast.budget_needed_usd > forecast.budget_usd:
        budget += f"; too little: raise budget_usd to {math.ceil(forecast.budget_needed_usd)}"
    yield "Budget", budget
    if forecast.due_run_count:
        concurrency = format_count(forecast.concurrent_run_count, "run")
        machine = f"{format_count(assumptions.cores, 'core')}, up to {concurrency} at once"
        duration = format_duration(forecast.seconds)
        yield "Time", f"about {duration} on {machine} ({forecast.basis['seconds']})"
    if forecast.screen_pass_rate is not None:
        yield "Screen", f"the control passed {forecast.screen_pass_rate:.0%} of the tasks"
    elif config.screen:
        screen_cost = f"about ${forecast.screen_usd:,.2f}, and may leave fewer tasks"
        yield "Screen", f"`skillbench run screen` comes first. It costs {screen_cost}"


def _generate_cost_lines(plan: Plan, forecast: Forecast) -> Iterator[str]:
    """Yield the parts of the total cost, with the source of each."""
    if forecast.due_run_count:
        run_costs = ", ".join(
            f"{_format_usd(usd)} in {arm}" for arm, usd in forecast.run_usd_by_arm.items()
        )
        yield f"runs {_format_usd(forecast.usd)} ({forecast.basis['usd']})"
        yield f"each {run_costs}; ${forecast.usd_at_cap:,.2f} in all if every run spends its cap"
    usd_by_caller = {
        "judge": forecast.judge_usd,
        "simulated user": forecast.user_usd,
        "review": forecast.review_usd,
    }
    if parts := [f"{name} {_format_usd(usd)}" for name, usd in usd_by_caller.items() if usd]:
        yield f"{', '.join(parts)} (a guess, on {plan.config.judge_model})"
    if forecast.due_run_count and GUESS_BASIS in forecast.basis["usd"]:
        yield "A guess can be off several times over. `skillbench run validate` measures a run."


def generate_power_rows(plan: Plan, forecast: Forecast, assumptions: Assumptions) -> Iterator[Row]:
    """Yield the rows for the detectable effect, and what `--effect` and `no_worse` require."""
    scale = forecast.scale
    effect = forecast.smallest_detectable_effect
    power = f"{assumptions.power:.0%} of the time"
    if problem := describe_missing_power(plan):
        yield "Detects", f"nothing: {problem}"
    elif effect is None or effect > scale.extent:
        yield "Detects", f"nothing {power}, not even {scale.describe_effect(scale.extent, 2)}"
    else:
        yield "Detects", f"{scale.describe_effect(effect, 2)} on these tasks, {power}"
        if effect > HUGE_EFFECT_FRACTION * scale.extent:
            yield "", "Only a huge effect could be found: add reps or tasks."
    yield "", f"Runs are taken to vary with {forecast.basis['sd']}; --sd sets it."
    if plan.is_adaptive:
        yield "", _describe_adaptive_power(plan)
    if forecast.effect:
        requirement = _describe_requirement(forecast.effect_requirement, forecast)
        effect_text = f"{scale.describe_effect(forecast.effect)} (--effect {assumptions.effect})"
        yield "Needs", f"{requirement} to find {effect_text}"
    else:
        example = "1" if math.isinf(scale.extent) else "20%"
        yield "", f"--effect gives the reps and the cost to find yours, as in --effect {example}."
    if scale.measure.lower_is_better:
        return
    if plan.skipped:
        yield (
            "no_worse",
            "is never given after a screen, as a loss would show on the tasks left out",
        )
    elif plan.is_adaptive:
        yield "no_worse", "rests on the first rep alone: to ask for it, set `adaptive_reps: false`"
    else:
        requirement = _describe_requirement(forecast.no_worse_requirement, forecast)
        margin = scale.format_amount(forecast.margin)
        hint = "" if plan.config.margin else f" (set `margin: {forecast.margin:g}` to ask)"
        yield (
            "no_worse",
            f"needs {requirement} if the arms are alike, for a margin of {margin}{hint}",
        )


def _describe_adaptive_power(plan: Plan) -> str:
    """Return the assumption behind the power of `adaptive_reps`, or why it has none."""
    if not guess_repeated_count(plan):
        return "Every task tied, so more reps add no run. Add tasks, or set `adaptive_reps: false`."
    return "With adaptive_reps, a gain spread evenly over the tasks needs about twice the reps."


def _describe_requirement(requirement: Requirement | None, forecast: Forecast) -> str:
    """Return "N reps (N runs, about $X)", or that too many are needed if `requirement` is None."""
    if requirement is None:
        return f"over {MAX_REPS:,} reps"
    cost = f"about {_format_usd(requirement.usd)}{' more' if forecast.spent_usd else ''}"
    limit = (
        f"; the limit is {MAX_RUN_COUNT:,} runs" if requirement.run_count > MAX_RUN_COUNT else ""
    )
    rep_count = format_count(requirement.rep_count, "rep")
    return f"{rep_count} ({requirement.run_count:,} runs, {cost}{limit})"


def _format_usd(usd: float) -> str:
    """Format `usd` in cents, or with four decimals if it is positive and under one cent."""
    return f"${usd:.4f}" if 0 < usd < 0.01 else f"${usd:,.2f}"
