"""Say whether a comparison's result supports shipping, or what to do first."""

from skillbench.analysis.decisions import Decision, is_control_at_ceiling
from skillbench.analysis.measures import RunTable
from skillbench.formatting.verdicts import (
    get_unconfirmed_mean_direction,
    is_near_tie,
    is_obscured_by_unknown_scores,
)
from skillbench.study.arms import ArmPair

REHEARSAL_STEP = "Decide nothing from a rehearsal. For a real result, run with `agent: claude`."
BLOCKED_STEP = "Do not ship on this result. Fix the cause, and run the study again."


def describe_next_step(
    table: RunTable, pair: ArmPair, decision: Decision | None, *, is_exploratory: bool = False
) -> str:
    """Return one or two sentences on what to do about `decision`, which is None if blocked."""
    if table.design.rehearsal:
        return REHEARSAL_STEP
    if pair.differs_by == "nothing":
        return "There is nothing to ship: an A/A check only tests the measurement."
    if any(arm.name == pair.arm and arm.is_placebo for arm in table.design.arms):
        return "There is nothing to ship: a placebo shows what text of that length does by itself."
    if decision is None:
        return BLOCKED_STEP
    if decision.is_provisional or is_obscured_by_unknown_scores(decision.inference, table.margin):
        return _describe_completion_step(table)
    if decision.verdict == "harms" and table.outcome.lower_is_better:
        return "Do not ship it for efficiency. To ask about the answers, set `outcome: quality`."
    if decision.verdict == "harms":
        return "Do not ship it. Fix the failures that the report lists, and measure it again."
    if decision.verdict == "cannot_tell":
        return f"Do not ship on this result. {_describe_inconclusive_step(table, decision)}"
    if is_exploratory:
        return (
            "Do not ship yet: earlier verdicts used these runs. Confirm it on fresh ones, with "
            "`skillbench run all --config confirm=NAME`."
        )
    if decision.verdict == "no_worse":
        return "You can ship it if a loss within the margin is acceptable. No gain is shown."
    if table.outcome.lower_is_better:
        return "Ship it, if you accept the change in quality."
    if table.margin and "no_worse" not in decision.satisfied_verdicts:
        return (
            "Ship it, unless you must also rule out a loss beyond your margin from rare failures. "
            "That takes more runs."
        )
    for tasks, adjective, setting in (
        (table.list_tied_tasks(), "tied", "adaptive_reps"),
        (table.design.skipped, "skipped", "screen"),
    ):
        if tasks:
            return (
                f"Ship it for tasks like those that gained. To rule out a loss on the {adjective} "
                f"ones, set `{setting}: false`."
            )
    if not decision.generalizes_to_new_tasks:
        return "Ship it for these tasks. To show that it helps on others too, add tasks."
    return "Ship it."


def _describe_completion_step(table: RunTable) -> str:
    """Return the step that could determine the unknown scores."""
    scores = table.scores
    if scores.missing:
        return "Do not ship yet. Finish the runs, with `skillbench run all` and `partial: false`."
    if any(run.judge_error for run in scores.runs):
        return "Do not ship yet. `skillbench run all` asks the judge again, and repeats no run."
    return "Do not ship yet. Open those runs in the report, and fix what could not be checked."


def _describe_inconclusive_step(table: RunTable, decision: Decision) -> str:
    """Return the step that could turn `cannot_tell` into a verdict."""
    if decision.has_confounded_saving or get_unconfirmed_mean_direction(decision.inference) < 0:
        return "Fix the failures that the report lists, and measure it again."
    if not table.outcome.lower_is_better and is_control_at_ceiling(decision.inference):
        return "Add harder tasks, which the agent fails without it."
    if is_near_tie(decision.inference):
        return "More runs are unlikely to show a large gain: change it, or add tasks that need it."
    if table.list_tied_tasks():
        return "Add tasks, or set `adaptive_reps: false`: `skillbench plan` gives the cost."
    return (
        "Add tasks or reps: `skillbench plan --effect 20%` gives the cost of finding such a gain."
    )
