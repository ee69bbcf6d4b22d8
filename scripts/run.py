"""Reuse or execute one run, and write its run record."""

from skillbench.runner.attempt import get_or_execute_run
from skillbench.study.plan import Plan
from skillbench.study.run_id import RunId
from skillbench.workflow import progress
from skillbench.workflow.script import run_script


@run_script
def main(plan: Plan, task: str, arm: str, rep: int) -> None:
    """Reuse or execute the run that `task`, `arm` and `rep` identify, and print the progress."""
    get_or_execute_run(plan, RunId(task, arm, rep))
    print(progress.record_finished_run(plan))
