"""`skillbench status`: progress, spend, and the runs in progress."""

import argparse
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import partial

from skillbench.agents.registry import create_agent
from skillbench.agents.transcript import Transcript
from skillbench.cli.options import MAX_LISTED_COUNT, add_config_option, print_table
from skillbench.store.attempts import RunAttempts, get_ledger
from skillbench.store.halt import read_halt_message
from skillbench.store.integrity import TRANSCRIPT_FILE
from skillbench.store.upgrades import find_upgrade
from skillbench.study.paths import StudyPaths
from skillbench.study.plan import Plan
from skillbench.text import format_single_line, truncate_list
from skillbench.workflow import progress
from skillbench.workflow.allocation import count_max_runs, find_rep_counts
from skillbench.workflow.overrides import parse_overrides
from skillbench.workflow.session import create_checked_plan, create_current_plan
from skillbench.workflow.study_lock import is_study_running

MAX_ACTION_CHARACTERS = 70


@dataclass(frozen=True)
class ActiveRun:
    """A run in progress. The field names are keys of `status --json`."""

    run: str
    turn: int
    spent_usd: float
    last_action: str


@dataclass(frozen=True)
class RunCounts:
    """How far the stored attempts have got."""

    finished: Counter[tuple[str, str]]
    """The number of runs that have an attempt to score, by task and arm."""
    outcomes: dict[str, Counter[str]]
    """By arm: each run's selected outcome, and every infrastructure failure."""


def main(arguments: Sequence[str], prog: str) -> int:
    """Print the status of the study in the working directory, as tables or JSON."""
    parser = argparse.ArgumentParser(
        prog,
        description="Progress, spend and the runs under way. By default the last command's "
        "--config applies.",
    )
    add_config_option(parser)
    parser.add_argument("--all", action="store_true", help="list every task")
    parser.add_argument("--json", action="store_true", help="print JSON")
    options = parser.parse_args(arguments)
    if options.config:
        plan = create_checked_plan(StudyPaths(), parse_overrides(options.config))
    else:
        plan = create_current_plan(StudyPaths())
    print_status = _print_json if options.json else partial(_print_tables, show_all=options.all)
    print_status(plan, _count_runs(plan), list(_find_active_runs(plan)))
    return 0


def _count_runs(plan: Plan) -> RunCounts:
    """Count the finished runs of `plan` and their outcomes, from the store."""
    counts = RunCounts(Counter(), {arm: Counter() for arm in plan.arms})
    for run in plan.list_runs(allocation=find_rep_counts(plan)):
        attempts = RunAttempts.from_plan(plan, run)
        outcomes = [attempt.outcome for attempt in attempts.load_finished().values()]
        failures = [outcome for outcome in outcomes if outcome == "infrastructure"]
        if len(outcomes) > 1:
            scorable = [attempt.outcome for attempt in attempts.load_scorable().values()]
            outcomes = scorable[-1:] + failures
        counts.finished[run.task, run.arm] += len(outcomes) > len(failures)
        counts.outcomes[run.arm].update(outcomes)
    return counts


def _find_active_runs(plan: Plan) -> Iterator[ActiveRun]:
    """Yield the runs in progress: those with an open charge in the ledger of API spending.

    A killed job leaves an unfinished attempt too, but only a live job keeps its charge open.
    """
    charges = {charge.label: charge for charge in get_ledger(plan).list_open_charges()}
    if not charges:
        return
    for run in plan.list_runs():
        if charge := charges.get(str(run)):
            transcript = Transcript()
            if directories := RunAttempts.from_plan(plan, run).list_unfinished_directories():
                agent = create_agent(plan.arms[run.arm].agent)
                transcript = agent.parse_transcript(directories[-1] / TRANSCRIPT_FILE)
            last_action = _describe_last_action(transcript)
            yield ActiveRun(str(run), transcript.turn_count, charge.known_usd, last_action)


def _describe_last_action(transcript: Transcript) -> str:
    """Return the last tool call as one short line, or "starting" if there is none."""
    if not transcript.tool_calls:
        return "starting"
    call = transcript.tool_calls[-1]
    action = format_single_line(f"{call.tool}: {call.text[:1000]}")
    if len(action) > MAX_ACTION_CHARACTERS:
        return action[: MAX_ACTION_CHARACTERS - 3] + "..."
    return action


def _describe_stop(paths: StudyPaths) -> str | None:
    """Return why the last command stopped, or None if it is running or succeeded."""
    was_killed = not is_study_running(paths) and progress.is_progress_open(paths)
    kill_message = "it was killed. The same command resumes." if was_killed else None
    return read_halt_message(paths) or kill_message


def _print_json(plan: Plan, counts: RunCounts, active_runs: list[ActiveRun]) -> None:
    """Print the status as one JSON object."""
    status = {
        "rehearsal": plan.is_rehearsal,
        "done": counts.finished.total(),
        "planned": count_max_runs(plan),
        "spent_usd": get_ledger(plan).get_spent_usd(),
        "unknown_usd": get_ledger(plan).get_unknown_usd(),
        "budget_usd": plan.config.budget_usd,
        "outcomes": counts.outcomes,
        "under_way": [asdict(run) for run in active_runs],
        "running": is_study_running(plan.paths),
        "stopped": _describe_stop(plan.paths),
    }
    print(json.dumps(status, indent=1))


def _print_tables(
    plan: Plan, counts: RunCounts, active_runs: list[ActiveRun], *, show_all: bool
) -> None:
    """Print the progress bar, the active runs, the counts by task, and why the study stopped.

    A long list of tasks is truncated unless `show_all`.
    """
    seconds_left = progress.estimate_seconds_left(plan) if is_study_running(plan.paths) else 0
    print(progress.format_progress_line(plan, counts.finished.total(), seconds_left))
    if spend_parts := progress.describe_unknown_spend(plan):
        print(f"Of that spend, {spend_parts}.")
    print()
    if active_runs:
        spend_heading = "spent (pretend)" if plan.is_rehearsal else "spent"
        print_table(
            ["under way", "turn", spend_heading, "last action"],
            [[run.run, run.turn, f"${run.spent_usd:.2f}", run.last_action] for run in active_runs],
        )
        print()
    rep_counts = find_rep_counts(plan) or dict.fromkeys(plan.tasks, plan.config.reps)
    task_rows = [
        [task, *(f"{counts.finished[task, arm]}/{rep_counts[task]}" for arm in plan.arms)]
        for task in plan.tasks
    ]
    if not show_all:
        labels = truncate_list(list(plan.tasks), MAX_LISTED_COUNT, " (--all)")
        task_rows[MAX_LISTED_COUNT:] = [[label] for label in labels[MAX_LISTED_COUNT:]]
    outcome_cells = [
        ", ".join(f"{count} {outcome}" for outcome, count in counts.outcomes[arm].items()) or "-"
        for arm in plan.arms
    ]
    print_table(["task", *plan.arms], [*task_rows, ["outcomes", *outcome_cells]])
    if upgrade := find_upgrade(plan):
        print(f"\n{upgrade}")
    if message := _describe_stop(plan.paths):
        print(f"\nThe last command stopped: {format_single_line(message)}")
