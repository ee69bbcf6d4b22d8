"""Apply the gate's checks to the first run of the first task in every arm."""

from skillbench.workflow import summaries
from skillbench.workflow.script import run_script

run_script(summaries.write_gate)
