# Definitions that the rule files share.
# `state` decides which outputs are stale: see skillbench/workflow/staleness.py.

import shlex
import sys

from skillbench.paths import SHIPPED_DIRECTORY
from skillbench.tasks.task import NAME_PATTERN
from skillbench.workflow.allocation import list_allocated_runs
from skillbench.workflow.staleness import MEASURE_PRIORITY

plan = state.plan
paths = plan.paths
PLAN_FILE = state.plan_file
# With exec, or a hang-up would kill the shell, and Snakemake would not wait for the job.
PYTHON = f"exec {shlex.quote(sys.executable)} -P"
SCRIPTS = SHIPPED_DIRECTORY / "scripts"
RUN_RECORD = "results/runs/{task}/{arm}/rep{rep}/run.json"
MEASUREMENT = "results/measurements/{task}/{arm}/rep{rep}.json"
BATCH_MARKER = "results/measurements/{rep_count}.done"


wildcard_constraints:
    task=NAME_PATTERN,
    arm=NAME_PATTERN,
    rep=r"0|[1-9]\d*",
    rep_count=r"\d+",


def expand_run_paths(runs, *patterns):
    """Return each of `patterns` formatted with the task, arm and rep of each of `runs`."""
    return [pattern.format(**vars(run)) for pattern in patterns for run in runs]


def get_scored_rep_count(wildcards):
    """Return the number of reps to score, which depends on the checkpoint `look`."""
    return state.resolve_rep_count(checkpoints.look.get)


def list_scored_runs(wildcards):
    """Return the runs that the scores cover."""
    return state.list_runs_to_score(get_scored_rep_count(wildcards))


def list_rep_outputs(rep_count):
    """Return the outputs that complete and measure the runs of the first `rep_count` reps."""
    if plan.has_trigger_evals and workflow.resource_settings.nodes is None:
        gate_outputs = expand_run_paths(plan.list_gate_runs(), RUN_RECORD, MEASUREMENT)
        return [*gate_outputs, BATCH_MARKER.format(rep_count=rep_count)]
    return expand_run_paths(list_allocated_runs(plan, rep_count), RUN_RECORD, MEASUREMENT)


def get_grading_inputs(wildcards):
    """Return the record and the measurement of each run that the scores cover."""
    if plan.config.partial:
        return expand_run_paths(list_scored_runs(wildcards), RUN_RECORD, MEASUREMENT)
    return list_rep_outputs(get_scored_rep_count(wildcards))


def create_stale_trigger(output_path):
    """Return an input function that reruns a study-wide rule if `output_path` is stale."""
    return lambda wildcards: state.get_summary_inputs(output_path, list_scored_runs(wildcards))
