"""Compare the arms, and write the verdict, the tables and the provenance."""

from skillbench.workflow import summaries
from skillbench.workflow.script import run_script

run_script(summaries.write_verdict)
