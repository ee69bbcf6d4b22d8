# Input: the plan. Output: a record of each run, and the gate's result.
# The attempts are in results/store, which is no rule's output, so Snakemake never deletes them.

from skillbench.runner.machine import configure_run_concurrency


def get_run_minutes(wildcards):
    """Return the time limit of a run's job. Each attempt may wait 30 minutes for the API."""
    timeout_seconds = plan.get_limits(wildcards.task).timeout_seconds
    return plan.config.attempts * (int(timeout_seconds / 60) + 35)


localrules:
    gate,


rule run:
    """Reuse the stored attempt for one task, arm and rep, or execute a new one."""
    input:
        prerequisites=state.get_run_inputs,
    output:
        RUN_RECORD,
    log:
        "results/logs/run/{task}/{arm}/rep{rep}.log",
    priority: lambda wildcards: state.get_run_priority(wildcards)
    threads: configure_run_concurrency(plan, workflow)
    resources:
        runs=1,
        mem_mb=lambda wildcards: plan.get_limits(wildcards.task).memory_mb + 500,
        runtime=get_run_minutes,
    shell:
        """
        {PYTHON} {SCRIPTS:q}/run.py \
            --plan {PLAN_FILE:q} \
            --task {wildcards.task:q} \
            --arm {wildcards.arm:q} \
            --rep {wildcards.rep:q} \
            2>{log:q}
        """


rule batch:
    """Complete and measure the runs of trigger evals, which are too short for a job each."""
    input:
        prerequisites=state.get_batch_inputs,
    output:
        touch(BATCH_MARKER),
    log:
        "results/logs/batch/{rep_count}.log",
    shell:
        "{PYTHON} {SCRIPTS:q}/batch.py --plan {PLAN_FILE:q} --rep-count {wildcards.rep_count:q} 2> {log:q}"


rule gate:
    """Check the first task's first run in every arm, before the other runs are paid for."""
    input:
        runs=expand_run_paths(plan.list_gate_runs(), RUN_RECORD, MEASUREMENT),
        stale=lambda wildcards: state.get_summary_inputs(paths.gate_file, plan.list_gate_runs()),
    output:
        report(str(paths.gate_file), caption="../report/gate.rst", category="Provenance"),
    log:
        "results/logs/gate.log",
    priority: MEASURE_PRIORITY
    shell:
        "{PYTHON} {SCRIPTS:q}/gate.py --plan {PLAN_FILE:q} 2> {log:q}"


rule validate:
    """Build every output up to the gate."""
    input:
        rules.gate.output,


rule runs:
    """Build every output up to the runs."""
    input:
        lambda wildcards: expand_run_paths(list_scored_runs(wildcards), RUN_RECORD),
