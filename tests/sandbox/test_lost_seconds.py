"""The time that a sandboxed process loses to other programs."""

import subprocess
import sys
import time

import pytest

from skillbench.sandbox.base import SandboxSpec
from skillbench.sandbox.none import NoSandbox
from skillbench.sandbox.process import SandboxedProcess, run_sandboxed
from skillbench.sandbox.python import PythonEnvironment
from support.cpu_load import create_busy_command
from support.machines import run_busy_loops

pytestmark = pytest.mark.skipif(
    sys.platform != "linux", reason="only Linux has CPU affinity and wait times"
)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "min_seconds"),
    [("sleep 1.5", 1.5), (f"for n in 1 2 3 4; do {create_busy_command(0.25)} & done; wait", 1)],
    ids=["sleeps", "oversubscribes its CPU"],
)
def test_lost_seconds_exclude_self_inflicted_delays(tmp_path, single_cpu, command, min_seconds):
    spec = SandboxSpec(tmp_path, PythonEnvironment.from_current_interpreter(), sandbox=NoSandbox())
    output_options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with run_busy_loops(1):
        start_time = time.monotonic()
        with SandboxedProcess(spec, ["sh", "-c", command], {}, **output_options) as process:
            assert process.wait(100) == 0
            assert time.monotonic() - start_time - process.usage.lost_seconds > 0.8 * min_seconds


@pytest.mark.slow
def test_run_sandboxed_extends_timeout_by_lost_seconds(tmp_path, single_cpu):
    spec = SandboxSpec(tmp_path, PythonEnvironment.from_current_interpreter(), sandbox=NoSandbox())
    with run_busy_loops(4):
        assert (
            run_sandboxed(
                spec, ["sh", "-c", create_busy_command(0.5)], timeout_seconds=1.2
            ).exit_code
            == 0
        )
    assert run_sandboxed(spec, ["sleep", "100"], timeout_seconds=0.3).exit_code is None
