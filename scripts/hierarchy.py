"""Fit the hierarchical model of per-task effects."""

from skillbench.workflow import summaries
from skillbench.workflow.script import run_script

run_script(summaries.write_hierarchy)
