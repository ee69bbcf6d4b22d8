"""Which runs a study makes, given that `adaptive_reps` decides some of them after the first rep."""

from math import ceil

from skillbench.files import compute_digest
from skillbench.graders.records import QUALITY
from skillbench.stats.adaptive import allocate_reps, compute_repeated_rep_count, count_max_task_reps
from skillbench.store.migrations import load_record
from skillbench.study.plan import Plan
from skillbench.study.run_id import RunId
from skillbench.workflow.outputs import InterimCheck

PASS_FAIL_GRADERS = frozenset({"command", "triggers"})
# Of the SkillsBench tasks in `stats.scenarios`, this fraction differs in one run of each arm.
DIFFERING_TASK_FRACTION = 0.39


def list_allocated_runs(plan: Plan, rep_count: int) -> list[RunId]:
    """Return the runs to make in the first `rep_count` reps, in execution order.

    If `plan.is_adaptive` and `rep_count` is above 1, the check after the first rep must exist.
    """
    if not plan.is_adaptive or rep_count == 1:
        return plan.list_runs(rep_count)
    check = load_record(InterimCheck, plan.paths.get_interim_check_path(1))
    return plan.list_runs(rep_count, allocate_reps(check.first_scores, plan.config.reps))


def compute_allocation_key(plan: Plan) -> str:
    """Hash what a check's `first_scores` are the scores of: the runs and the outcome."""
    return compute_digest(plan.is_rehearsal, plan.keys, plan.config.outcome)


def find_rep_counts(plan: Plan) -> dict[str, int] | None:
    """Return each task's maximum rep count, or None if the first rep has yet to decide it."""
    if not plan.is_adaptive:
        return dict.fromkeys(plan.tasks, plan.config.reps)
    check_path = plan.paths.get_interim_check_path(1)
    if not check_path.exists():
        return None
    check = load_record(InterimCheck, check_path)
    if check.allocation_key != compute_allocation_key(plan):
        return None
    return allocate_reps(check.first_scores, plan.config.reps)


def count_max_runs(plan: Plan) -> int:
    """Return the most runs that the study can have, given what is known of its allocation."""
    if rep_counts := find_rep_counts(plan):
        return len(plan.arms) * sum(rep_counts.values())
    return len(plan.arms) * count_max_task_reps(len(plan.tasks), plan.config.reps)


def guess_repeated_count(plan: Plan) -> float:
    """Return the number of tasks that `adaptive_reps` repeats: the known one, or else a guess."""
    if rep_counts := find_rep_counts(plan):
        return sum(count > 1 for count in rep_counts.values())
    if plan.config.outcome not in (QUALITY, "sound"):
        return len(plan.tasks)
    return sum(
        DIFFERING_TASK_FRACTION if assignment.task.grader in PASS_FAIL_GRADERS else 1
        for assignment in plan.tasks.values()
    )


def estimate_rep_counts(plan: Plan, max_reps: int) -> dict[str, float]:
    """Return each task's expected rep count, if the setting `reps` were `max_reps`."""
    if not plan.is_adaptive:
        return dict.fromkeys(plan.tasks, max_reps)
    repeated_count = guess_repeated_count(plan)
    rep_count = compute_repeated_rep_count(ceil(repeated_count), len(plan.tasks), max_reps)
    if known_counts := find_rep_counts(plan):
        return {task: rep_count if count > 1 else 1 for task, count in known_counts.items()}
    return dict.fromkeys(plan.tasks, 1 + (rep_count - 1) * repeated_count / len(plan.tasks))
