# Input: the pin file and the task directories. Output: the prerequisites of a paid run.


localrules:
    dataset,
    images,


rule environment:
    """Build the agent's pinned environment, with a warm compile cache."""
    input:
        stale=state.get_environment_inputs,
    output:
        # Not deleted by --forceall, because the directory's name is the hash of its contents.
        update(state.environment_marker),
    log:
        "results/logs/environment.log",
    threads: 2
    resources:
        mem_mb=4000,
        runtime=40,
    shell:
        "{PYTHON} {SCRIPTS:q}/environment.py --plan {PLAN_FILE:q} 2> {log:q}"


rule dataset:
    """Download a dataset or read it from data_dir, verify it, and prepare it."""
    input:
        stale=state.get_dataset_inputs,
    output:
        "results/data/{dataset}/{name}",
    log:
        "results/logs/dataset/{dataset}/{name}.log",
    shell:
        """
        {PYTHON} {SCRIPTS:q}/dataset.py \
            --plan {PLAN_FILE:q} \
            --dataset {wildcards.dataset:q} \
            2>{log:q}
        """


rule images:
    """Build the image of each task that has a Dockerfile, with Podman or Docker."""
    input:
        stale=state.get_images_inputs,
    output:
        touch(state.images_marker),
    log:
        "results/logs/images.log",
    shell:
        "{PYTHON} {SCRIPTS:q}/images.py --plan {PLAN_FILE:q} 2> {log:q}"


rule references:
    """Run each task's controls, so that an invalid task fails before any paid run."""
    input:
        environment=state.environment_marker,
        images=state.image_prerequisites,
        data=state.stale_dataset_files,
    output:
        touch(state.references_marker),
    log:
        "results/logs/references.log",
    resources:
        mem_mb=8000,
        runtime=60 + 10 * len(state.image_prerequisites) * len(plan.tasks),
    shell:
        "{PYTHON} {SCRIPTS:q}/references.py --plan {PLAN_FILE:q} 2> {log:q}"
