"""Measure one run's files with its task's grader."""

from skillbench.grading.measuring import measure_run
from skillbench.study.plan import Plan
from skillbench.study.run_id import RunId
from skillbench.workflow.script import run_script


@run_script
def main(plan: Plan, task: str, arm: str, rep: int) -> None:
    """Write the measurement of the run that `task`, `arm` and `rep` identify."""
    measure_run(plan, RunId(task, arm, rep))
