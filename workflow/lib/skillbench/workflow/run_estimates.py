"""Estimate the cost and duration of one run of each task and arm, from the best source."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from skillbench.files import compute_digest
from skillbench.formatting.numbers import format_count
from skillbench.store.attempts import RunAttempts
from skillbench.store.records import Attempt
from skillbench.store.upgrades import find_key_definition
from skillbench.study.keys import KeyDefinition, build_key_definitions
from skillbench.study.plan import SCREEN_CONFIRM_ID, Plan
from skillbench.study.run_id import RunId
from skillbench.tasks.task import GraderName
from skillbench.workflow.cost_guesses import guess_run_seconds, guess_run_usd
from skillbench.workflow.screen import Screen

SCREEN_BASIS = "from the screen, which has no skill"
GUESS_BASIS = "a guess from the model, the effort and the kind of task"
STATED_BASIS = "as stated"


class RunEstimate(NamedTuple):
    """The expected charge and duration of one run, and the source of both."""

    usd: float
    seconds: float
    basis: str


class _RunCategory(NamedTuple):
    """Runs that can predict each other. `model` and `effort` are digests, as in a run key."""

    grader: GraderName
    model: str
    effort: str


def estimate_runs(
    plan: Plan, attempts_by_run: Mapping[RunId, Sequence[Attempt]], screen: Screen | None
) -> dict[tuple[str, str], RunEstimate]:
    """Return an estimate for each (task, arm) of `plan`.

    It is the first that exists of: the mean of the arm's own attempts in `attempts_by_run`; that of
    other stored attempts at these tasks; the task's run in `screen`; a guess. Only runs with the
    arm's model and effort, on tasks with the same grader, are used.
    """
    attempts_by_arm: defaultdict[tuple[GraderName, str], list[Attempt]] = defaultdict(list)
    attempts_by_category: defaultdict[_RunCategory, list[Attempt]] = defaultdict(list)
    for run, attempts in attempts_by_run.items():
        if attempts:
            attempts_by_arm[plan.tasks[run.task].task.grader, run.arm] += attempts
            attempts_by_category[_get_category(plan, run.task, run.arm)] += attempts
    for category, attempts in _load_earlier_attempts(plan):
        attempts_by_category[category] += attempts
    own_estimates = {key: _average_attempts(items) for key, items in attempts_by_arm.items()}
    similar_estimates = {
        key: _average_attempts(items) for key, items in attempts_by_category.items() if items
    }
    control = next(iter(plan.arms.values()))

    def estimate_run(task_id: str, arm_name: str) -> RunEstimate:
        arm = plan.arms[arm_name]
        grader = plan.tasks[task_id].task.grader
        if estimate := own_estimates.get((grader, arm_name)) or similar_estimates.get(
            _get_category(plan, task_id, arm_name)
        ):
            return estimate
        if screen and (arm.model, arm.effort) == (control.model, control.effort):
            screened_task = screen.tasks[task_id]
            return RunEstimate(screened_task.cost_usd, screened_task.wall_seconds, SCREEN_BASIS)
        seconds = guess_run_seconds(grader, arm.effort, has_skills=arm.has_skills)
        return RunEstimate(
            guess_run_usd(grader, arm.model, arm.effort, plan.config, has_skills=arm.has_skills),
            min(seconds, plan.get_limits(task_id).timeout_seconds),
            GUESS_BASIS,
        )

    return {(task, arm): estimate_run(task, arm) for task in plan.tasks for arm in plan.arms}


def _get_category(plan: Plan, task_id: str, arm_name: str) -> _RunCategory:
    arm = plan.arms[arm_name]
    grader = plan.tasks[task_id].task.grader
    return _RunCategory(grader, compute_digest(arm.model), compute_digest(arm.effort))


def _average_attempts(attempts: Sequence[Attempt]) -> RunEstimate:
    return RunEstimate(
        fmean(attempt.cost_usd for attempt in attempts),
        fmean(attempt.wall_seconds for attempt in attempts),
        f"from {format_count(len(attempts), 'stored paid run')}",
    )


def _load_earlier_attempts(plan: Plan) -> Iterator[tuple[_RunCategory, list[Attempt]]]:
    """Yield the scorable attempts at the prompts of `plan` under keys that it no longer has.

    After an edit of the skill, they predict the new runs. Screening runs are omitted.
    """
    current_keys = {key for keys_by_arm in plan.keys.values() for key in keys_by_arm.values()}
    earlier_definitions: dict[str, KeyDefinition] = {
        directory.name: definition
        for directory in plan.store_directory.glob("attempts/*/")
        if directory.name not in current_keys
        and (definition := find_key_definition(plan, directory.name))
        and definition.confirm != SCREEN_CONFIRM_ID
    }
    if not earlier_definitions:
        return
    definitions = build_key_definitions(plan)
    grader_by_prompt = {
        definitions[key].component_digests["prompt"]: plan.tasks[task_id].task.grader
        for task_id, keys_by_arm in plan.keys.items()
        for key in keys_by_arm.values()
    }
    for key, definition in earlier_definitions.items():
        digests = definition.component_digests
        if grader := grader_by_prompt.get(digests.get("prompt", "")):
            category = _RunCategory(grader, digests.get("model", ""), digests.get("effort", ""))
            for directory in plan.store_directory.glob(f"attempts/{key}/rep*"):
                yield category, list(RunAttempts(directory, plan.paths).load_scorable().values())
