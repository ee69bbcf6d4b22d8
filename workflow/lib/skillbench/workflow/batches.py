"""Execute and measure many short runs in one job, since a job each would take longer than a run."""

import multiprocessing
import os
from collections.abc import Sequence
from concurrent.futures import FIRST_EXCEPTION, ProcessPoolExecutor, wait

import psutil

from skillbench.errors import UserError
from skillbench.grading.measuring import measure_run
from skillbench.runner.attempt import get_or_execute_run
from skillbench.runner.machine import RUN_LIMIT_VARIABLE
from skillbench.store.attempts import RunAttempts
from skillbench.store.halt import record_halt
from skillbench.study.plan import Plan
from skillbench.study.run_id import RunId
from skillbench.workflow import progress

MAIN_PID_VARIABLE = "SKILLBENCH_MAIN_PID"
"""The environment variable that passes Snakemake's process id to a batch."""
_worker_state: dict[str, Plan] = {}


def execute_batch(plan: Plan, runs: Sequence[RunId]) -> None:
    """Reuse or execute each of `runs` and measure it, concurrently in forked processes.

    After the first error, start no further run, wait for those under way, and raise it.
    """
    # Inherited by the workers, instead of being pickled for each run.
    _worker_state["plan"] = plan
    worker_count = max(1, min(len(runs), int(os.environ.get(RUN_LIMIT_VARIABLE, 1))))
    with ProcessPoolExecutor(worker_count, multiprocessing.get_context("fork")) as pool:
        futures = [pool.submit(_complete_run, run) for run in runs]
        try:
            finished_futures, _ = wait(futures, return_when=FIRST_EXCEPTION)
            for future in finished_futures:
                future.result()
        except BaseException as error:
            record_halt(plan.paths, str(error) or "interrupted.")
            pool.shutdown(cancel_futures=True)
            raise


def _complete_run(run: RunId) -> None:
    """Reuse or execute `run`, measure it, and print the progress if it is new.

    Raise `UserError` if Snakemake was killed, since a job outlives it.
    """
    if not psutil.pid_exists(int(os.environ[MAIN_PID_VARIABLE])):
        raise UserError("Snakemake was killed.")
    plan = _worker_state["plan"]
    is_new = RunAttempts.from_plan(plan, run).is_due()
    get_or_execute_run(plan, run)
    measure_run(plan, run)
    if is_new:
        print(progress.record_finished_run(plan), flush=True)
