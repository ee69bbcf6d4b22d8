"""Draw the scripted model's steps for one run from a seeded random generator."""

import random
from collections.abc import Sequence

from skillbench.agents.rehearsal_steps import CommandStep, RehearsalStep, SkillStep
from skillbench.graders.base import RehearsalSolution, RunProfile
from skillbench.study.plan import Plan
from skillbench.study.run_id import RunId


def sample_rehearsal_solution(
    plan: Plan, run: RunId, profile: RunProfile, skill_ids: Sequence[str], redo_count: int
) -> RehearsalSolution:
    """Return a seeded random solution for the scripted model to execute in `run`.

    It is sound with the probability `plan.planted[run.arm]`. Each `run` and `redo_count`, its
    number of earlier scorable attempts, is an independent draw, as a real run would be. The steps
    load one of the arm's `skill_ids`, if it has any, with the probability `rehearsal.trigger_rate`
    unless the solution decides that.
    """
    salt = f"/{plan.config.confirm}" if plan.config.confirm else ""
    rng = random.Random(f"{plan.config.seed}/{run}/{redo_count}{salt}")
    is_sound = rng.random() < plan.planted[run.arm]
    solution = profile.create_rehearsal_solution(rng, is_sound=is_sound)
    steps: list[RehearsalStep] = [CommandStep("find . -type f | head | xargs -r wc -c")]
    loads_skill = solution.loads_skill
    if loads_skill is None:
        loads_skill = bool(skill_ids) and rng.random() < plan.config.rehearsal.trigger_rate
    if loads_skill:
        task = plan.tasks[run.task].task
        steps.insert(0, SkillStep(task.select_skill_ids(skill_ids)[0]))
    message = f"This was a rehearsal: every step was scripted. {solution.message}".strip()
    return RehearsalSolution(solution.is_sound, [*steps, *solution.steps], message)
