"""Run each task's controls, or measure its reference solution, unless the result is stored."""

from skillbench.grading.measuring import prepare_graders
from skillbench.workflow.script import run_script

run_script(prepare_graders)
