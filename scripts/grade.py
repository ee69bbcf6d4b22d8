"""Request the missing judge replies, and grade every run."""

from skillbench.workflow import summaries
from skillbench.workflow.script import run_script

run_script(summaries.write_scores)
