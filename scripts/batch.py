"""Reuse or execute, and measure, the runs of a study of trigger evals."""

from skillbench.study.plan import Plan
from skillbench.workflow.allocation import list_allocated_runs
from skillbench.workflow.batches import execute_batch
from skillbench.workflow.script import run_script


@run_script
def main(plan: Plan, rep_count: int) -> None:
    """Complete the runs of the first `rep_count` reps that are not the gate's."""
    execute_batch(plan, plan.exclude_gate_runs(list_allocated_runs(plan, rep_count)))
