"""A disk that another program fills never lowers the agent's score, and never loses a paid run."""

import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from skillbench.errors import UserError
from skillbench.runner.attempt import get_or_execute_run
from skillbench.store.attempts import RunAttempts, get_ledger
from skillbench.study.run_id import RunId
from support.fake_api import (
    compute_billed_usd,
    count_turns,
    create_bash_call,
    create_script,
    create_text_block,
)
from support.plans import PATHS

RUN = RunId("T1_hierarchical", "no_skill", 0)
SLOW_SAVE_COMMAND = "touch saving; sleep 1; rm saving; echo 1 > model.py"
NO_SPACE_COMMAND = "echo 'OSError: [Errno 28] No space left on device'"


def patch_free_bytes(monkeypatch, free_bytes, predicate):
    """Make `shutil.disk_usage(path)` report `free_bytes` whenever `predicate(path)` is true."""
    get_real_usage = shutil.disk_usage

    def get_usage(path):
        usage = get_real_usage(path)
        return usage._replace(free=free_bytes) if predicate(path) else usage

    monkeypatch.setattr(shutil, "disk_usage", get_usage)


def fill_disk(filler_path):
    with suppress(OSError), filler_path.open("ab", buffering=0) as file:
        while True:
            file.write(b"x" * 4096)


@pytest.fixture
def filler_path(create_paid_plan, monkeypatch):
    """The path of a file with which to fill the store, which is moved to an 8 MB tmpfs."""
    tmpfs_options = ["--size", str(8 * 2**20), "--tmpfs", "/tmp"]
    command = ["bwrap", "--die-with-parent", "--ro-bind", "/", "/", *tmpfs_options, "cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        with suppress(BrokenPipeError):
            process.stdin.write(b"\n")
            process.stdin.flush()
        if not process.stdout.readline():
            pytest.skip("this version of bubblewrap cannot limit the size of a tmpfs")
        [sandboxed_process] = psutil.Process(process.pid).children()
        PATHS.stores_directory.symlink_to(f"/proc/{sandboxed_process.pid}/root/tmp")
        monkeypatch.setattr("skillbench.runner.attempt.MIN_FREE_BYTES", 0)
        yield PATHS.stores_directory / "filler"


@pytest.mark.parametrize(
    ("free_bytes", "last_command", "is_scored"),
    [(0, "true", False), (50_000_000, NO_SPACE_COMMAND, False), (50_000_000, "true", True)],
    ids=["full", "low with write error", "low without error"],
)
def test_run_is_not_scored_if_disk_was_temporarily_full_during_command(
    api, execute_run, monkeypatch, free_bytes, last_command, is_scored
):
    patch_free_bytes(monkeypatch, free_bytes, lambda path: Path(path, "workspace/saving").exists())
    api.agent = create_script(create_bash_call(f"{SLOW_SAVE_COMMAND}; {last_command}"))
    if is_scored:
        assert execute_run().attempt.outcome == "completed"
    else:
        with pytest.raises(UserError, match=r"not scored.*disk.*filled up"):
            execute_run()


@pytest.mark.slow
def test_run_completes_if_disk_fills_after_last_tool_call(api, execute_run, monkeypatch):
    patch_free_bytes(monkeypatch, 0, lambda _: len(api.requests) == 2)
    api.agent = create_script(create_bash_call("echo 1 > model.py"))
    assert execute_run().attempt.outcome == "completed"


def test_run_is_recovered_if_store_disk_fills_during_last_reply(api, create_paid_plan, filler_path):
    def fill_disk_before_last_reply(request):
        if count_turns(request) == 0:
            return create_bash_call("head -c 3000000 /dev/urandom > model.py")
        fill_disk(filler_path)
        return create_text_block("Done. " * 5000)

    api.agent = fill_disk_before_last_reply
    plan = create_paid_plan()
    with pytest.raises(OSError, match="No space left"):
        get_or_execute_run(plan, RUN)
    filler_path.unlink()
    attempt = get_or_execute_run(plan, RUN).attempt
    assert (attempt.outcome, list(attempt.files)) == ("completed", ["model.py"])
    assert (len(api.first_requests), attempt.cost_known) == (1, True)
    spent_usd = get_ledger(plan).get_spent_usd()
    assert attempt.cost_usd == spent_usd == pytest.approx(compute_billed_usd(api))


@pytest.mark.slow
def test_attempt_reason_names_store_disk_that_stays_full(api, create_paid_plan, filler_path):
    def fill_disk_before_every_reply(_):
        fill_disk(filler_path)
        return create_bash_call("seq 3000")

    api.agent = fill_disk_before_every_reply
    plan = create_paid_plan()
    with pytest.raises(OSError, match="No space left"):
        get_or_execute_run(plan, RUN)
    filler_path.unlink()
    api.agent = create_script()
    get_or_execute_run(plan, RUN)
    failed_attempt, retry = RunAttempts.from_plan(plan, RUN).load_finished().values()
    assert (failed_attempt.outcome, retry.outcome) == ("infrastructure", "completed")
    assert "disk filled up" in failed_attempt.reason or "No space left" in failed_attempt.reason
    assert get_ledger(plan).get_spent_usd() >= compute_billed_usd(api)
