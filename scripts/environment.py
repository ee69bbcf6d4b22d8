"""Build the agent's pinned environment."""

from skillbench.runner.environment import build_environment
from skillbench.runner.machine import get_environment_directory, select_study_sandbox
from skillbench.study.plan import Plan
from skillbench.workflow.script import run_script


@run_script
def main(plan: Plan) -> None:
    """Build the environment that `plan` pins, unless it is already built."""
    print("Preparing the agent's environment. The first time can take minutes.", flush=True)
    build_environment(
        plan.config.pin_file, get_environment_directory(plan), select_study_sandbox(plan)
    )
