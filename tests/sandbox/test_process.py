"""Run a program through each implementation of `Sandbox`."""

from contextlib import nullcontext

import pytest

from skillbench.sandbox.base import SandboxSpec, WrappedCommand
from skillbench.sandbox.process import run_sandboxed
from skillbench.sandbox.python import PythonEnvironment
from skillbench.sandbox.registry import create_sandbox


@pytest.mark.parametrize("sandbox_name", ["bubblewrap", "none"])
@pytest.mark.parametrize(("script", "exit_code"), [("exit 3", 3), ("kill -SEGV $$", -11)])
def test_exit_code_is_same_in_every_sandbox(
    require_program, tmp_path, sandbox_name, script, exit_code
):
    require_program("bwrap")
    spec = SandboxSpec(
        tmp_path, PythonEnvironment.from_current_interpreter(), create_sandbox(sandbox_name)
    )
    assert run_sandboxed(spec, ["sh", "-c", script], timeout_seconds=20).exit_code == exit_code


class RecordingSandbox:
    """A `Sandbox` with an observable effect in each method."""

    provides_isolation = False

    def __init__(self):
        self.cleaned_homes = []

    def map_host_path(self, host_path, mount_point):
        return f"/mapped{mount_point}"

    def wrap_command(self, spec, command, variables):
        return nullcontext(WrappedCommand(["/usr/bin/env", "WRAPPED=yes", *command], [], variables))

    def translate_exit_code(self, exit_code):
        return exit_code + 100

    def kill_orphans(self, home):
        self.cleaned_homes.append(home)


def test_run_sandboxed_uses_injected_sandbox(tmp_path):
    sandbox = RecordingSandbox()
    spec = SandboxSpec(tmp_path, PythonEnvironment.from_current_interpreter(), sandbox)
    result = run_sandboxed(spec, ["sh", "-c", "echo $WRAPPED $HOME; exit 3"], timeout_seconds=20)
    assert (result.output, result.exit_code) == ("yes /mapped/home/agent\n", 103)
    assert sandbox.cleaned_homes == [spec.home]
