# Input: the run records. Output: a measurement of each run, and one table of scores.


def get_interim_inputs(wildcards):
    """Return the record and the measurement of each run in the first `rep_count` reps."""
    return list_rep_outputs(int(wildcards.rep_count))


def get_interim_trigger(wildcards):
    """Return the trigger file if the interim check after `rep_count` reps is stale."""
    rep_count = int(wildcards.rep_count)
    check_path = paths.get_interim_check_path(rep_count)
    return state.get_summary_inputs(check_path, list_allocated_runs(plan, rep_count))


localrules:
    look,
    grade,
    screen,


rule measure:
    """Measure one run's files with its task's grader, in the sandbox."""
    input:
        run=RUN_RECORD,
        prerequisites=state.get_measure_inputs,
    output:
        MEASUREMENT,
    log:
        "results/logs/measure/{task}/{arm}/rep{rep}.log",
    priority: MEASURE_PRIORITY
    resources:
        mem_mb=lambda wildcards: max(8000, plan.get_limits(wildcards.task).memory_mb) + 500,
        runtime=lambda wildcards: 20 + int(plan.tasks[wildcards.task].task.test_seconds / 60),
    shell:
        """
        {PYTHON} {SCRIPTS:q}/measure.py \
            --plan {PLAN_FILE:q} \
            --task {wildcards.task:q} \
            --arm {wildcards.arm:q} \
            --rep {wildcards.rep:q} \
            2>{log:q}
        """


checkpoint look:
    """Decide on further runs after rep_count reps, under stop_early or adaptive_reps."""
    input:
        runs=get_interim_inputs,
        stale=get_interim_trigger,
    output:
        "results/looks/{rep_count}.json",
    log:
        "results/logs/look/{rep_count}.log",
    shell:
        """
        {PYTHON} {SCRIPTS:q}/look.py \
            --plan {PLAN_FILE:q} \
            --rep-count {wildcards.rep_count:q} \
            2>{log:q}
        """


rule grade:
    """Request the missing judge replies, and grade every run with one instrument."""
    input:
        # Includes the run records, because Snakemake does not rebuild a missing intermediate file.
        runs=get_grading_inputs,
        gate=[] if plan.config.partial else rules.gate.output,
        stale=create_stale_trigger(paths.scores_file),
    output:
        str(paths.scores_file),
    log:
        "results/logs/grade.log",
    params:
        rep_count=get_scored_rep_count,
    shell:
        """
        {PYTHON} {SCRIPTS:q}/grade.py \
            --plan {PLAN_FILE:q} \
            --rep-count {params.rep_count:q} \
            2>{log:q}
        """


rule screen:
    """Run the control once per task, and report the headroom for a skill."""
    input:
        runs=lambda wildcards: expand_run_paths(plan.list_runs(), RUN_RECORD, MEASUREMENT),
    log:
        "results/logs/screen.log",
    # results/screen.json is not declared as an output, so that the job always prints its summary.
    shell:
        "{PYTHON} {SCRIPTS:q}/screen.py --plan {PLAN_FILE:q} 2> {log:q}"


rule scores:
    """Build every output up to the scores."""
    input:
        runs=get_grading_inputs,
        scores=rules.grade.output,
