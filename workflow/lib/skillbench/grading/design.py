"""Validate and build a study's `Design`, including the metrics that all its tasks share."""

from collections.abc import Sequence

from skillbench.errors import UserError, format_suggestion
from skillbench.files import compute_digest
from skillbench.graders.records import QUALITY, UNIT_QUALITY_METRIC, Metric, Score
from skillbench.graders.registry import create_grader
from skillbench.grading.scores import ArmSummary, Design
from skillbench.study.arms import Arm
from skillbench.study.plan import Plan

NON_METRIC_OUTCOMES = ("sound", "cost", "time", "tries")


def get_shared_metrics(plan: Plan) -> tuple[Metric, ...]:
    """Return the metrics of the tasks in `plan`, if every task has the same metrics.

    Otherwise return only the quality metric, on a scale from 0 to 1.
    """
    metric_sets = {create_grader(assignment.task).metrics for assignment in plan.tasks.values()}
    return metric_sets.pop() if len(metric_sets) == 1 else (UNIT_QUALITY_METRIC,)


def check_graders(plan: Plan) -> None:
    """Raise a `UserError` if a task, `outcome` or `margin` is invalid for the graders of `plan`."""
    config = plan.config
    for assignment in plan.tasks.values():
        create_grader(assignment.task).validate_task(has_judge=config.judge_model is not None)
    scale_widths = {
        metric.name: metric.scale[1] - metric.scale[0] for metric in get_shared_metrics(plan)
    }
    valid_outcomes = [*scale_widths, *NON_METRIC_OUTCOMES]
    if config.outcome not in valid_outcomes:
        raise UserError(
            f'outcome: these tasks have no "{config.outcome}". '
            + format_suggestion(config.outcome, valid_outcomes)
        )
    width = (scale_widths | {"sound": 1}).get(config.outcome)
    if config.margin and width is None:
        raise UserError(
            f"margin: {config.outcome} has no upper limit, so no runs can show it to be no worse. "
            "To ask whether an arm is no worse and cheaper, keep `outcome: quality` with a margin."
        )
    if config.margin and width and config.margin >= width:
        raise UserError(
            f"margin: {config.outcome} runs from 0 to {width:g}, so every skill would be within "
            f"{config.margin:g}. Give the largest loss that you would accept on that scale."
        )


def rescale_score(score: Score, task_metrics: Sequence[Metric], design: Design) -> Score:
    """Return `score` with quality mapped from its scale in `task_metrics` to 0..1.

    Return it unchanged if that scale equals the quality scale of `design`.
    """
    [(low, high)] = [metric.scale for metric in task_metrics if metric.name == QUALITY]
    if (low, high) == design.metrics[0].scale:
        return score

    def normalize_quality(value: float) -> float:
        return (value - low) / (high - low)

    bounds = {}
    if QUALITY in score.bounds:
        bounds[QUALITY] = tuple(map(normalize_quality, score.bounds[QUALITY]))
    return score.model_copy(
        update={
            "metrics": score.metrics | {QUALITY: normalize_quality(score.quality)},
            "bounds": score.bounds | bounds,
        }
    )


def build_design(plan: Plan) -> Design:
    """Return the settings of `plan` that are stored with the scores."""
    config = plan.config
    tasks = [assignment.task for assignment in plan.tasks.values()]
    return Design(
        rehearsal=plan.is_rehearsal,
        tasks={name: assignment.task.title for name, assignment in plan.tasks.items()},
        prompts={name: assignment.prompt for name, assignment in plan.tasks.items()},
        metrics=get_shared_metrics(plan),
        arms=tuple(
            ArmSummary(
                name=arm.name,
                description=arm.description,
                skill_names=() if arm.is_placebo else tuple(skill.name for skill in arm.skills),
                is_placebo=arm.is_placebo,
                model=arm.model,
                native=arm.is_native,
                skill_sha256=arm.sha256,
                treatment=_compute_treatment_digest(plan, arm),
                has_task_skills=arm.has_task_skills,
                files=tuple(arm.readable_files),
                planted_sound=plan.planted.get(arm.name),
            )
            for arm in plan.arms.values()
        ),
        pairs=plan.pairs,
        reps=config.reps,
        outcome=config.outcome,
        alpha=config.alpha,
        margin=config.margin,
        stop_early=config.stop_early,
        adaptive_reps=plan.is_adaptive,
        seed=config.seed,
        judge_model=config.judge_model,
        simulated_data=tuple(
            name for name, assignment in plan.tasks.items() if assignment.simulated
        ),
        skipped=plan.skipped,
        omitted=plan.omitted,
        task_skills={
            name: tuple(skill.name for skill in assignment.skills)
            for name, assignment in plan.tasks.items()
            if assignment.skills
        },
        unsampled_count=plan.unsampled_count,
        should_trigger={
            task.id: task.should_trigger for task in tasks if task.grader == "triggers"
        },
        unavailable={
            task.id: reasons
            for task in tasks
            if (
                reasons := {
                    item.label: item.reason
                    for item in task.expectations
                    if item.kind == "unavailable"
                }
            )
        },
        confirm=config.confirm,
    )


def _compute_treatment_digest(plan: Plan, arm: Arm) -> str:
    """Return a digest of the skills that `arm` has on the tasks of `plan`, and of its effort."""
    if arm.has_task_skills:
        return compute_digest(
            [plan.get_arm(task, arm.name).treatment for task in plan.tasks], arm.effort
        )
    return compute_digest(arm.treatment, arm.effort)
