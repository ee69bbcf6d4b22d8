"""Configure a plan's sandboxes on this machine, and share the CPUs among its jobs."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from skillbench.errors import UserError
from skillbench.runner.environment import compute_environment_key
from skillbench.sandbox.base import Sandbox
from skillbench.sandbox.cpus import CpuLease, get_allowed_cpus, use_affinity
from skillbench.sandbox.registry import select_available_sandbox
from skillbench.study.paths import StudyPaths
from skillbench.study.plan import Plan

# The environment variable that passes Snakemake's --cores to the jobs on the same machine.
CORE_COUNT_VARIABLE = "SKILLBENCH_CORES"
# The same for the limit on concurrent runs.
RUN_LIMIT_VARIABLE = "SKILLBENCH_RUNS"
RUNS_PER_CPU_LEASE = 4
# Snakemake's local executor has this many more workers than --cores.
SPARE_WORKER_COUNT = 5


def get_environment_directory(plan: Plan) -> Path:
    """Return the cache directory of the agent's environment for `plan`, built or not."""
    return plan.config.cache_dir / "envs" / compute_environment_key(plan.config.pin_file)


def select_study_sandbox(plan: Plan) -> Sandbox:
    """Return the configured sandbox, or raise `UserError` if this machine cannot run it.

    A rehearsal runs only scripted steps, so it falls back to no sandbox, except for a Harbor task.
    """
    sandbox, unavailable_reason = select_available_sandbox(plan.config.sandbox)
    for task_id, assignment in plan.tasks.items():
        if assignment.task.environment and not sandbox.provides_isolation:
            raise UserError(
                f"{task_id} is a Harbor task, whose absolute paths need a sandbox, but "
                f"{unavailable_reason or '`sandbox` is none'}."
            )
    if unavailable_reason and not plan.is_rehearsal:
        raise UserError(
            f"The agent runs arbitrary code and needs a sandbox, but {unavailable_reason}. "
            "Inside a dedicated container you may set `sandbox: none` instead."
        )
    return sandbox


def list_private_paths(plan: Plan) -> list[Path]:
    """Return the paths to hide from every sandbox: the study, home, skills, tasks and data."""
    config = plan.config
    paths = [plan.paths.root, plan.paths.results_directory]
    if "HOME" in os.environ:
        paths.append(Path(os.environ["HOME"]))
    # The linked files and evals of a SKILL.md are in its directory.
    paths += [path.parent if path.is_file() else path for path in config.skill_paths]
    paths += [assignment.task.directory for assignment in plan.tasks.values()]
    if config.data_dir:
        paths.append(config.data_dir)
    return paths


def compute_run_concurrency(plan: Plan, core_count: int) -> int:
    """Return the most runs of `plan` that are under way at once on one machine's `core_count`."""
    config = plan.config
    if config.runs_at_once:
        # Trigger evals run in one job, so Snakemake's number of workers does not limit them.
        if plan.has_trigger_evals:
            return config.runs_at_once
        return min(config.runs_at_once, core_count + SPARE_WORKER_COUNT)
    if core_count == 1:
        return 1
    lease_count = max(1, core_count // config.cpus)
    return min(RUNS_PER_CPU_LEASE * lease_count, lease_count + SPARE_WORKER_COUNT)


def configure_run_concurrency(plan: Plan, workflow: Any) -> Callable[[Any], int]:
    """Configure the limit on concurrent runs in Snakemake's `workflow`, without starting any run.

    Return the `threads` function for each run's job. It gives the task's CPU count for a cluster
    job, which owns its CPUs, and 0 for a local job, which leases CPUs instead. Local leases are
    limited by the core count, which this function exports as `CORE_COUNT_VARIABLE`.
    """
    settings = workflow.resource_settings
    is_local = workflow.is_main_process and settings.nodes is None and (settings.cores or 0) > 0
    max_concurrent_runs = plan.config.runs_at_once
    if is_local:
        os.environ[CORE_COUNT_VARIABLE] = str(settings.cores)
        max_concurrent_runs = compute_run_concurrency(plan, settings.cores)
    if max_concurrent_runs:
        workflow.register_resource("runs", max_concurrent_runs)
        os.environ[RUN_LIMIT_VARIABLE] = str(max_concurrent_runs)
    return lambda wildcards: 0 if is_local else plan.get_limits(wildcards.task).cpus


def get_cpu_count(plan: Plan, task_id: str) -> int:
    """Return the CPU count for a run of `task_id`. A task's own is capped at what a job may use."""
    environment = plan.tasks[task_id].task.environment
    if not (environment and environment.cpus):
        return plan.config.cpus
    core_count = int(os.environ.get(CORE_COUNT_VARIABLE, environment.cpus))
    return min(environment.cpus, core_count, len(get_allowed_cpus()))


def create_cpu_lease(paths: StudyPaths, cpu_count: int) -> CpuLease:
    """Return an unacquired lease on `cpu_count` CPUs from the pool that the study's jobs share."""
    return CpuLease(
        cpu_count, paths.stores_directory / "cpus", int(os.environ.get(CORE_COUNT_VARIABLE, 0))
    )


@contextmanager
def use_dedicated_cpus(paths: StudyPaths, cpu_count: int = 1) -> Iterator[None]:
    """Wait for CPUs that no run has leased, and pin the calling thread to them within the block."""
    with create_cpu_lease(paths, cpu_count) as lease, use_affinity(lease.acquire()):
        yield
