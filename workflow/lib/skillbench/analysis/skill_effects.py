"""Group a study's tasks by the skills that they supply, and estimate each group's difference."""

from collections import defaultdict
from functools import cache

from skillbench.analysis.effects import get_unknown_ranges, infer_difference
from skillbench.analysis.measures import RunTable
from skillbench.analysis.records import IntervalPair, SkillEffect
from skillbench.stats import Inference
from skillbench.study.arms import ArmPair


def compute_skill_effects(table: RunTable, pair: ArmPair) -> tuple[SkillEffect, ...]:
    """Return the difference in the outcome on the tasks that have each skill, by skill name.

    It is empty unless the arm of `pair` gets each task's own skills.
    """
    design = table.design
    arm = next(arm for arm in design.arms if arm.name == pair.arm)
    if not arm.has_task_skills:
        return ()
    outcome = table.outcome
    tasks_by_skill = defaultdict(list)
    for task in table.get_paired_values(outcome, pair):
        for skill_name in design.task_skills.get(task, ()):
            tasks_by_skill[skill_name].append(task)
    arm_records = [scored_run.run for scored_run in table.list_arm_runs(pair.arm)]

    @cache
    def infer_group(tasks: tuple[str, ...]) -> Inference:
        return infer_difference(design, table.compute_difference(outcome, pair, tasks))

    effects = []
    for skill_name, tasks in sorted(tasks_by_skill.items()):
        inference = infer_group(tuple(tasks))
        bounds = inference.to_dict()
        attempts = [record.attempt for record in arm_records if record.task in tasks]
        load_count = sum(
            any(skill_id.rpartition(":")[2] == skill_name for skill_id in attempt.skills_loaded)
            for attempt in attempts
        )
        effects.append(
            SkillEffect(
                skill=skill_name,
                tasks=tuple(tasks),
                control_mean=inference.difference.means[0],
                arm_mean=inference.difference.means[1],
                delta=inference.difference.delta,
                **{key: bounds[key] for key in IntervalPair.model_fields},
                **get_unknown_ranges(inference.difference),
                arm_runs=len(attempts),
                loaded_runs=load_count if arm.native else None,
            )
        )
    return tuple(effects)
