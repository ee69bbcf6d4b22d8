"""The bubblewrap sandbox on an old version, and the remedies for when it cannot start."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from skillbench.sandbox import bubblewrap
from skillbench.sandbox.base import SandboxSpec
from skillbench.sandbox.bubblewrap import BubblewrapSandbox, probe_bubblewrap
from skillbench.sandbox.process import run_sandboxed
from skillbench.sandbox.python import PythonEnvironment
from support.fake_api import create_bash_call, create_script

# Of the options that bubblewrap 0.6.1 has, those that a sandbox might use.
VERSION_0_6_1_OPTIONS = """
    args as-pid-1 bind bind-try cap-drop chdir chmod clearenv dev dev-bind die-with-parent dir gid
    hostname new-session perms proc remount-ro ro-bind ro-bind-try seccomp setenv symlink tmpfs uid
    unshare-all
"""
VERSION_0_6_1_SCRIPT = """\
#!{python} -IS
import os, sys
arguments = sys.argv[1:-1]
if arguments[0] == "--args":
    arguments = os.pread(int(arguments[1]), 10**6, 0).decode().split("\\0")
for argument in arguments:
    if argument.startswith("--") and argument[2:] not in {options}:
        sys.exit("bwrap: Unknown option " + argument)
os.execv({bwrap_path!r}, sys.argv)
"""


@pytest.fixture
def install_fake_bwrap(tmp_path, monkeypatch):
    """A function that installs a script as `bwrap`, first on PATH."""

    def install_script(script):
        (tmp_path / "bin").mkdir()
        (tmp_path / "bin/bwrap").write_text(script)
        (tmp_path / "bin/bwrap").chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")

    probe_bubblewrap.cache_clear()
    yield install_script
    probe_bubblewrap.cache_clear()


@pytest.mark.slow
@pytest.mark.ci
def test_sandbox_uses_only_options_of_bubblewrap_0_6_1(
    api, execute_run, require_program, install_fake_bwrap
):
    python = Path(sys.executable).resolve()
    install_fake_bwrap(
        VERSION_0_6_1_SCRIPT.format(
            python=python,
            options=VERSION_0_6_1_OPTIONS.split(),
            bwrap_path=require_program("bwrap"),
        )
    )
    result = subprocess.run(["bwrap", "--size", "1", "true"], capture_output=True, text=True)
    assert "Unknown option --size" in result.stderr
    api.agent = create_script(
        create_bash_call("python -c 'import multiprocessing as m; m.Lock()' && hostname")
    )
    assert execute_run().attempt.sandboxed
    assert api.list_tool_results() == ["sandbox"]


def test_shared_memory_counts_against_disk_limit(require_program, tmp_path):
    require_program("bwrap")
    script = "head -c 9000000 /dev/urandom > /dev/shm/big; sleep 30"
    result = run_sandboxed(
        SandboxSpec(
            tmp_path, PythonEnvironment.from_current_interpreter(), BubblewrapSandbox(), disk_mb=5
        ),
        ["sh", "-c", script],
        timeout_seconds=25,
    )
    assert result.exceeded_limit == "disk"


@pytest.mark.parametrize(
    ("files", "remedy"),
    [
        (
            {"proc/sys/kernel/apparmor_restrict_unprivileged_userns": "1\n"},
            "run `sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0`",
        ),
        ({"proc/sys/user/max_user_namespaces": "0\n"}, "user.max_user_namespaces=15000`"),
        ({".dockerenv": ""}, "start this container with the options"),
        ({"proc/sys/kernel/apparmor_restrict_unprivileged_userns": "0\n"}, "administrator"),
    ],
    ids=["ubuntu 24.04", "disabled", "container", "unknown"],
)
def test_probe_suggests_remedy_when_namespaces_are_denied(
    install_fake_bwrap, tmp_path, monkeypatch, files, remedy
):
    install_fake_bwrap("#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2; exit 1")
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    monkeypatch.setattr(bubblewrap, "HOST_ROOT", tmp_path)
    assert "Permission denied" in probe_bubblewrap()
    assert remedy in probe_bubblewrap()


@pytest.mark.parametrize(
    ("platform", "remedy"), [("linux", "`sudo dnf install bubblewrap`"), ("darwin", "container")]
)
def test_probe_suggests_remedy_when_bubblewrap_is_missing(monkeypatch, platform, remedy):
    monkeypatch.setattr(sys, "platform", platform)
    monkeypatch.setattr(shutil, "which", lambda name: name if name == "dnf" else None)
    assert remedy in probe_bubblewrap.__wrapped__()
