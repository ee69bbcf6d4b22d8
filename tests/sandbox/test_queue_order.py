"""The order in which jobs leave a queue and acquire CPUs."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from skillbench.sandbox.cpus import (
    CpuLease,
    enqueue_job,
    wait_until_queue_head,
)
from support.studies import wait_until

pytestmark = pytest.mark.skipif(
    sys.platform != "linux", reason="only Linux has CPU affinity and wait times"
)


def test_queue_orders_by_rank_and_skips_stale_entries(tmp_path):
    (tmp_path / "000000000-left-by-a-kill").touch()
    completion_order = []

    def wait_in_queue(rank):
        with enqueue_job(tmp_path, rank) as queue_entry:
            wait_until_queue_head(queue_entry)
            completion_order.append(rank)

    with ThreadPoolExecutor(4) as pool, enqueue_job(tmp_path, 1):
        for rank in (30, 4, 200):
            pool.submit(wait_in_queue, rank)
        wait_until(lambda: len(list(tmp_path.iterdir())) == 5)
    assert completion_order == [4, 30, 200]


def test_cores_limits_all_leases_and_started_runs_have_priority(tmp_path):
    completion_order = []

    def acquire_lease(is_started):
        with CpuLease(1, tmp_path, core_limit=1) as lease:
            lease.acquire(has_priority=is_started)
            completion_order.append(is_started)

    with ThreadPoolExecutor() as pool, CpuLease(1, tmp_path, core_limit=1) as holder:
        holder.acquire()
        for count, is_started in enumerate((False, True), 1):
            pool.submit(acquire_lease, is_started)
            wait_until(lambda count=count: len(list(holder.lock_directory.glob("line/*"))) == count)
        time.sleep(0.2)
        assert completion_order == []
    assert completion_order == [True, False]
