"""`skillbench plan`: the design, cost, duration and power of a study, before it is paid for."""

import argparse
import math
from collections.abc import Iterator, Sequence

from skillbench.cli.forecast_rows import generate_cost_rows, generate_power_rows
from skillbench.cli.options import MAX_LISTED_COUNT, add_config_option
from skillbench.errors import UserError
from skillbench.store.upgrades import find_upgrade
from skillbench.study.config import load_config
from skillbench.study.paths import StudyPaths
from skillbench.study.plan import Plan, TaskAssignment
from skillbench.text import format_truncated_list, replace_control_characters, truncate_list
from skillbench.workflow import confirmation
from skillbench.workflow.forecast import Assumptions, compute_forecast
from skillbench.workflow.overrides import parse_overrides
from skillbench.workflow.session import create_checked_plan

NO_CONFIG_NOTE = (
    "There is no config.yaml here, so the defaults apply. `skillbench init` writes one."
)
UNSCORED_REASONS = {
    "skill_use": "needing the skill itself",
    "unavailable": "impossible to do or see here",
}
DIFFERENCE_LABELS = {
    "skill": "the skill differs",
    "model": "the model or effort differs",
    "both": "both the skill and the model or effort differ",
    "nothing": "identical",
}


def main(arguments: Sequence[str], prog: str) -> int:
    """Print the study's design, and forecast its cost, duration and power with a real model.

    The forecast is for billed runs even if `agent` is set to a rehearsal. No run is started.
    """
    parser = argparse.ArgumentParser(
        prog,
        description="What this study compares, what it would cost with agent: claude, and what it "
        "could find. Stored paid runs inform it; rehearsals never do.",
    )
    add_config_option(parser)
    parser.add_argument(
        "--effect",
        help="give the reps, runs and cost needed to find this difference: 20, 20%% or 0.2 for 20 "
        "points of 100; otherwise points, dollars or seconds, or a percentage",
    )
    parser.add_argument("--power", type=float, default=0.8, help="default: 0.8")
    parser.add_argument("--sd", help="assume this SD between runs, written as for --effect")
    parser.add_argument("--usd", type=float, help="assume this cost a run")
    parser.add_argument("--seconds", type=float, help="assume this time a run")
    parser.add_argument("--cores", type=int, default=2, help="as given to the run; default: 2")
    parser.add_argument("--all", action="store_true", help="list every file and task")
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument(
        "--arms-hash",
        action="store_true",
        help="print only a hash of the arms' skills, models and efforts, as a name for `confirm`",
    )
    options = parser.parse_args(arguments)
    assumptions = _read_assumptions(options)
    paths = StudyPaths()
    overrides = parse_overrides(options.config)
    # Validated as typed, before `agent` is replaced.
    agent_name = load_config(paths, overrides).agent_name
    plan = create_checked_plan(paths, {**overrides, "agent": agent_name})
    if options.arms_hash:
        print(confirmation.compute_arms_hash(plan))
        return 0
    forecast = compute_forecast(plan, assumptions)
    if options.json:
        print(forecast.model_dump_json(indent=1, ensure_ascii=True))
        return 0
    rows = [
        *generate_cost_rows(plan, forecast, assumptions),
        *(generate_power_rows(plan, forecast, assumptions) if plan.pairs else ()),
    ]
    notes = [
        "" if paths.config_file.exists() else NO_CONFIG_NOTE,
        *plan.notes,
        find_upgrade(plan),
        confirmation.describe_kept_confirmation(plan, overrides),
        confirmation.describe_used_name(plan),
        confirmation.describe_repeated_confirmation(plan),
    ]
    lines = [
        *_describe_design(plan, show_all=options.all),
        f"With agent: {agent_name}",
        *(f"  {label:<12} {text}" for label, text in rows),
        *(f"Note: {note}" for note in notes if note),
    ]
    print(replace_control_characters("\n".join(lines)))
    return 0


def _read_assumptions(options: argparse.Namespace) -> Assumptions:
    """Return the assumptions in `options`. Raise `UserError` for a value that is out of range."""
    assumptions = Assumptions(**{name: getattr(options, name) for name in Assumptions.model_fields})
    for name, value in assumptions:
        if isinstance(value, int | float) and not 0 < value < math.inf:
            raise UserError(f"--{name} must be a positive number, not {value}.")
    if not 0.5 <= assumptions.power < 1:
        raise UserError(f"--power must be at least 0.5 and under 1, not {assumptions.power}.")
    return assumptions


def _describe_design(plan: Plan, *, show_all: bool) -> Iterator[str]:
    """Yield the lines that list the arms with their files, the comparisons and the tasks.

    Long lists of files and tasks are truncated unless `show_all`.
    """

    def format_items(items: Sequence[str], indent: int) -> list[str]:
        shown = items if show_all else truncate_list(items, MAX_LISTED_COUNT, " (--all)")
        return [" " * indent + item for item in shown]

    yield "Arms"
    for arm in plan.arms.values():
        yield f"  {arm.name}: {arm.description}; {arm.model}, {arm.effort} effort"
        files, withheld, credentials = [], [], []
        for skill in arm.skills:
            names = ["SKILL.md", *skill.files] if skill.text else skill.files
            files += [f"{skill.name}/{name}" for name in names]
            withheld += [f"{skill.name}/{name}" for name in skill.withheld]
            credentials += [f"{skill.name}/{name}" for name in skill.credential_paths]
        yield from format_items(files, indent=4)
        for label, paths in (("answer keys", withheld), ("credentials", credentials)):
            if paths:
                listing = ", ".join(paths) if show_all else format_truncated_list(paths)
                yield f"    withheld as {label}: {listing}"
    yield "Comparisons"
    if not plan.pairs:
        yield "  none: the report gives this arm's misses and false loads"
    for pair in plan.pairs:
        yield f"  {pair.arm} against {pair.control}: {DIFFERENCE_LABELS[pair.differs_by]}"
    yield "Tasks"
    yield from format_items(list(map(_describe_task, plan.tasks.values())), indent=2)
    if plan.unsampled_count:
        yield f"  not in the sample: {plan.unsampled_count:,} more (task_sample_size)"
    if plan.skipped:
        yield f"  left out, as the screen found no room: {format_truncated_list(plan.skipped)}"
    yield from _describe_expectations(plan)
    if any(assignment.task.has_network for assignment in plan.tasks.values()):
        hosts = [*plan.package_indexes.hosts, *(plan.config.allowed_hosts or ())]
        yield "Network"
        yield f"  {', '.join([*hosts, 'the package archives that an image names'])}"


def _describe_expectations(plan: Plan) -> Iterator[str]:
    """Yield the counts of scored and unscored expectations, and the tasks that have the latter."""
    tasks = [assignment.task for assignment in plan.tasks.values()]
    expectations = [(task.id, item) for task in tasks for item in task.expectations]
    if not expectations:
        return
    scored_count = sum(item.is_scored for _, item in expectations)
    yield "Expectations"
    yield f"  {scored_count:,} of {len(expectations):,} are scored"
    for kind, reason in UNSCORED_REASONS.items():
        if task_ids := [task_id for task_id, item in expectations if item.kind == kind]:
            listing = format_truncated_list(list(dict.fromkeys(task_ids)))
            yield f"  {len(task_ids):,} set apart as {reason}, in {listing}"
    if scored_count < len(expectations):
        yield f"  `skillbench tasks ID` says why, and {plan.paths.review_file} can change it"


def _describe_task(assignment: TaskAssignment) -> str:
    """Return the task's id and grader, with its own skills if an arm gets them, or its title."""
    task = assignment.task
    skill_names = format_truncated_list([skill.name for skill in assignment.skills])
    return f"{task.id} ({task.grader}): {f'with {skill_names}' if skill_names else task.title}"
