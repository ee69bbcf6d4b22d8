"""Decide whether to stop early after a given number of reps."""

from skillbench.workflow import summaries
from skillbench.workflow.script import run_script

run_script(summaries.write_interim_check)
