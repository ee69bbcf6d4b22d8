"""Grade the screening runs, and report the headroom for a skill."""

from skillbench.grading.scoring import grade_study
from skillbench.study.plan import Plan
from skillbench.workflow.screen import build_screen, format_screen_summary
from skillbench.workflow.script import run_script


@run_script
def main(plan: Plan) -> None:
    """Write `screen.json` for the screening plan `plan`, and print its summary."""
    screen = build_screen(plan, grade_study(plan, 1, plan.list_runs()))
    screen.save(plan.paths.screen_file)
    print(*format_screen_summary(screen, plan), sep="\n")
