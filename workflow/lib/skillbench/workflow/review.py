"""Complete a study's review of its evals, which decides the tasks that it then runs."""

from collections.abc import Callable
from itertools import count

from skillbench.api.endpoints import Endpoint
from skillbench.errors import UserError
from skillbench.locks import lock_file
from skillbench.study.plan import Plan
from skillbench.study.review import needs_review


def is_review_due(plan: Plan) -> bool:
    """Return whether the judge's model can and must classify an expectation of the paid `plan`."""
    can_review = plan.config.judge_model and not (plan.is_rehearsal or plan.recorded_scores)
    return bool(can_review) and any(needs_review(item.task) for item in plan.tasks.values())


def complete_review(plan: Plan, create_plan: Callable[[], Plan]) -> Plan:
    """Review the evals of `plan`, and return the plan that `create_plan` makes afterwards.

    It repeats, since a sample replaces each eval that is left out. Raise `UserError` if there is
    no credential, a request fails, or no task remains.
    """
    from skillbench.grading.review import review_tasks

    while is_review_due(plan):
        Endpoint.from_environment()
        with lock_file(plan.store_directory / "review.lock"):
            review_tasks(plan)
        reviewed_plan = create_plan()
        if reviewed_plan.tasks == plan.tasks:
            raise UserError(f"{plan.paths.review_file}: its new entries match no expectation.")
        plan = reviewed_plan
    return plan


def describe_missing_power(plan: Plan) -> str:
    """Return a sentence if `plan` has too few runs for any verdict, and otherwise ""."""
    from skillbench.stats.power import is_verdict_attainable

    config = plan.config

    def can_give_verdict(rep_count: int) -> bool:
        alpha = config.alpha / len(plan.pairs)
        return is_verdict_attainable(len(plan.tasks), rep_count, alpha, config.stop_early)

    if not plan.pairs or can_give_verdict(config.reps):
        return ""
    required_count = next(filter(can_give_verdict, count(config.reps + 1)))
    return (
        f"{len(plan.tasks)} task(s) with reps={config.reps} are too few runs for any verdict. Set "
        f"reps to at least {required_count}, or add tasks."
    )
