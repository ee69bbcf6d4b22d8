"""Write the reports and their plots."""

from skillbench.workflow import summaries
from skillbench.workflow.script import run_script

run_script(summaries.write_reports)
