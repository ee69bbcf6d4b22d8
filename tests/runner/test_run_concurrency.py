"""How many runs execute concurrently, and in which order."""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from skillbench.runner.attempt import get_or_execute_run
from skillbench.runner.machine import (
    CORE_COUNT_VARIABLE,
    configure_run_concurrency,
    use_dedicated_cpus,
)
from skillbench.sandbox.cpus import (
    enqueue_job,
    get_allowed_cpus,
)
from support.cpu_load import is_first_cpu_free
from support.fake_api import (
    count_turns,
    create_bash_call,
    create_script,
)
from support.machines import create_greeting_study
from support.plans import PATHS
from support.studies import wait_until

pytestmark = pytest.mark.skipif(
    sys.platform != "linux", reason="only Linux has CPU affinity and wait times"
)


@pytest.mark.slow
@pytest.mark.ci
def test_runs_waiting_for_budget_start_in_plan_order(api, create_paid_plan):
    plan = create_paid_plan(reps=2, budget_usd=5)
    with ThreadPoolExecutor(4) as pool, enqueue_job(PATHS.stores_directory / "line", 0):
        futures = {
            run: pool.submit(get_or_execute_run, plan, run) for run in reversed(plan.list_runs())
        }
        wait_until(lambda: len(list(PATHS.stores_directory.glob("line/*"))) == 5)
    assert (
        sorted(futures, key=lambda run: futures[run].result().attempt.started) == plan.list_runs()
    )


def test_use_dedicated_cpus_leases_single_cpu(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    initial_cpus = get_allowed_cpus()
    with use_dedicated_cpus(PATHS):
        assert len(get_allowed_cpus()) == 1
        assert not is_first_cpu_free()
    assert get_allowed_cpus() == initial_cpus


@pytest.mark.parametrize(
    ("cores", "nodes", "config", "expected_threads", "expected_concurrency"),
    [
        (1, None, {}, 0, 1),
        (2, None, {}, 0, 7),
        (2, None, {"cpus": 2}, 0, 4),
        (2, None, {"runs_at_once": 2}, 0, 2),
        (2, None, {"runs_at_once": 20}, 0, 7),
        (2, 8, {"cpus": 2}, 2, None),
        (2, 8, {"runs_at_once": 3}, 1, 3),
    ],
)
def test_schedule_runs_sets_threads_and_concurrency(
    create_paid_plan, monkeypatch, cores, nodes, config, expected_threads, expected_concurrency
):
    monkeypatch.setenv(CORE_COUNT_VARIABLE, "0")
    resources = {}
    workflow = SimpleNamespace(
        is_main_process=True,
        resource_settings=SimpleNamespace(cores=cores, nodes=nodes),
        register_resource=resources.__setitem__,
    )
    get_threads = configure_run_concurrency(create_paid_plan(**config), workflow)
    assert get_threads(SimpleNamespace(task="T1_hierarchical")) == expected_threads
    assert (resources.get("runs"), os.environ[CORE_COUNT_VARIABLE]) == (
        expected_concurrency,
        "0" if nodes else str(cores),
    )


@pytest.mark.slow
def test_snakemake_overlaps_runs_but_not_their_commands(
    tmp_path, api, minimal_environment, require_program
):
    require_program("bwrap")
    study = create_greeting_study(tmp_path, api, minimal_environment, reps=4)
    study.run_workflow("validate")
    request_barrier = threading.Barrier(6, timeout=200)

    def generate_reply(request):
        if count_turns(request) == 0:
            request_barrier.wait()
        return create_script(create_bash_call("(date +%s.%N; sleep 1; date +%s.%N) > span"))(
            request
        )

    api.agent = generate_reply
    study.run_workflow("runs")
    spans = [
        list(map(float, path.read_text().split())) for path in tmp_path.glob("results/runs/**/span")
    ]
    assert len(spans) == 6
    assert max(sum(start <= instant < end for start, end in spans) for instant, _ in spans) == 2
