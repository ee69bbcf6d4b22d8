"""Building, reusing and copying the agent's Python environment."""

import os
import platform
import signal
import subprocess
import sys
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from skillbench.errors import UserError
from skillbench.paths import SHIPPED_DIRECTORY
from skillbench.runner import environment
from skillbench.runner.environment import (
    build_environment,
    compute_environment_key,
    copy_compile_cache,
    is_environment_built,
    read_versions,
)
from skillbench.runner.machine import get_environment_directory
from skillbench.sandbox.base import SandboxSpec
from skillbench.sandbox.bubblewrap import BubblewrapSandbox
from skillbench.sandbox.none import NoSandbox
from skillbench.sandbox.process import run_sandboxed
from skillbench.sandbox.python import PythonEnvironment
from skillbench.sandbox.registry import create_sandbox

# Replaces the real warm-up script, and records the path at which it sees the environment.
STUB_WARM_UP_CODE = """
import pathlib, sys, pymc
(pathlib.Path.home() / "cache").write_text(sys.prefix)
"""
BUILD_CODE = """
import pathlib, sys
from skillbench.runner import environment
from skillbench.sandbox.none import NoSandbox
environment.WARM_UP_SCRIPT, pins_path, output_directory = map(pathlib.Path, sys.argv[1:])
environment.build_environment(pins_path, output_directory, NoSandbox())
"""


def write_stub_pins(directory, package_name):
    """Write a minimal wheel that installs offline, and return the path of a pin file for it."""
    wheel_path = directory / f"{package_name}-1.2-py3-none-any.whl"
    dist_info = f"{package_name}-1.2.dist-info"
    metadata = f"Metadata-Version: 2.1\nName: {package_name}\nVersion: 1.2\n"
    with zipfile.ZipFile(wheel_path, "w") as archive:
        archive.writestr(f"{package_name}/__init__.py", "ANSWER = 42\n")
        archive.writestr(f"{dist_info}/METADATA", metadata)
        archive.writestr(f"{dist_info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr(f"{dist_info}/RECORD", "")
    pins_path = directory / "pins.txt"
    pins_path.write_text(f"{package_name} @ {wheel_path.as_uri()}\n")
    return pins_path


def create_sandbox_spec(scratch_directory, environment_directory, sandbox_name="none"):
    scratch_directory.mkdir()
    python = PythonEnvironment.from_venv(environment_directory / "venv")
    return SandboxSpec(scratch_directory, python, create_sandbox(sandbox_name))


@pytest.fixture(autouse=True)
def offline_uv(request, tmp_path, monkeypatch):
    if not request.node.get_closest_marker("slow"):
        monkeypatch.setenv("UV_OFFLINE", "1")
        monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))


@pytest.fixture
def warm_up_script(tmp_path, monkeypatch):
    path = tmp_path / "warm_up.py"
    path.write_text(STUB_WARM_UP_CODE)
    monkeypatch.setattr(environment, "WARM_UP_SCRIPT", path)
    return path


@pytest.fixture
def environment_directory(tmp_path):
    return tmp_path / "env"


def test_environment_key_depends_on_pins_python_and_warm_up_version(tmp_path, monkeypatch):
    def compute_key(pins_text):
        (tmp_path / "pins.txt").write_bytes(pins_text.encode())
        return compute_environment_key(tmp_path / "pins.txt")

    original_key = compute_key("a==1\nb==2\n")
    assert compute_key("\ufeff# Pinned today\r\n\r\n  b==2   # via a\r\na==1") == original_key
    assert compute_key("a==1\nb==3\n") != original_key
    assert compute_key("a @ file:///a.whl#sha256=1") != compute_key("a @ file:///a.whl#sha256=2")
    for name in ("PYTHON_VERSION", "WARM_UP_VERSION"):
        with monkeypatch.context() as patch:
            patch.setattr(environment, name, "other")
            assert compute_key("a==1\nb==2\n") != original_key


def test_environment_built_for_other_python_minor_version_is_not_reused(
    create_paid_plan, monkeypatch
):
    major, minor = sys.version_info[:2]
    assert f"{major}.{minor}" == environment.PYTHON_VERSION
    plan = create_paid_plan()
    assert is_environment_built(get_environment_directory(plan))
    monkeypatch.setattr(environment, "PYTHON_VERSION", f"{major}.{minor + 1}")
    assert not is_environment_built(get_environment_directory(plan))


@pytest.mark.parametrize("line", ["-r more.txt", "--constraint=more.txt", "-e ."])
def test_environment_key_rejects_pins_that_reference_other_files(tmp_path, line):
    (tmp_path / "pins.txt").write_text(line)
    with pytest.raises(UserError, match="List every package in this file"):
        compute_environment_key(tmp_path / "pins.txt")


def test_build_installs_no_packages_for_empty_pin_file(tmp_path, environment_directory):
    (tmp_path / "pins.txt").write_text("# nothing\n")
    build_environment(tmp_path / "pins.txt", environment_directory, NoSandbox())
    assert read_versions(environment_directory) == {"python": platform.python_version()}


@pytest.mark.parametrize("sandbox_name", ["none", "bubblewrap"])
def test_moved_environment_imports_from_precompiled_bytecode(
    tmp_path, environment_directory, require_program, sandbox_name
):
    if sandbox_name == "bubblewrap":
        require_program("bwrap")
    pins_path = write_stub_pins(tmp_path, "Tiny_Thing")
    build_environment(pins_path, environment_directory, create_sandbox(sandbox_name))
    moved_directory = environment_directory.rename(tmp_path / "moved here")
    assert read_versions(moved_directory)["tiny-thing"] == "1.2"
    assert not (moved_directory / "warm_up.log").exists()
    (bytecode_path,) = moved_directory.rglob("Tiny_Thing/__pycache__/*.pyc")
    assert os.fsencode(tmp_path) not in bytecode_path.read_bytes()

    os.utime(bytecode_path.parents[1] / "__init__.py", (0, 0))
    spec = create_sandbox_spec(tmp_path / "run", moved_directory, sandbox_name)
    command = [spec.executable, "-vc", "import Tiny_Thing as t; print(t.ANSWER)"]
    result = run_sandboxed(spec, command, timeout_seconds=60)
    assert result.exit_code == 0
    assert f"{bytecode_path.name}'" in result.output.partition("import 'Tiny_Thing'")[0][-400:]


def test_build_runs_warm_up_in_sandbox(
    tmp_path, environment_directory, require_program, warm_up_script
):
    require_program("bwrap")
    build_environment(write_stub_pins(tmp_path, "pymc"), environment_directory, BubblewrapSandbox())
    assert (environment_directory / "home/cache").read_text() == "/opt/env"


def test_copy_compile_cache_gives_each_run_independent_copy(
    tmp_path, environment_directory, warm_up_script
):
    build_environment(write_stub_pins(tmp_path, "pymc"), environment_directory, NoSandbox())
    original_cache = (environment_directory / "home/cache").read_text()
    first_spec = create_sandbox_spec(tmp_path / "first", environment_directory)
    second_spec = create_sandbox_spec(tmp_path / "second", environment_directory)
    copy_compile_cache(environment_directory, first_spec)
    assert (first_spec.home / "cache").read_text() == original_cache
    (first_spec.home / "cache").write_text("modified")
    copy_compile_cache(environment_directory, second_spec)
    assert (second_spec.home / "cache").read_text() == original_cache


def test_concurrent_and_later_calls_share_one_build(
    tmp_path, environment_directory, warm_up_script
):
    build_log_path = tmp_path / "builds.log"
    warm_up_script.write_text(f"open({str(build_log_path)!r}, 'a').write('built ')")
    pins_path = write_stub_pins(tmp_path, "pymc")
    with ThreadPoolExecutor(3) as pool:
        futures = [
            pool.submit(build_environment, pins_path, environment_directory, NoSandbox())
            for _ in range(4)
        ]
    for future in futures:
        future.result()
    assert build_log_path.read_text() == "built "


def test_build_restarts_after_kill(tmp_path, environment_directory, warm_up_script):
    pins_path = write_stub_pins(tmp_path, "pymc")
    marker_path = tmp_path / "started"
    warm_up_script.write_text(
        f"{STUB_WARM_UP_CODE}\nimport os, time\nparent = os.getppid()\n"
        f"open({str(marker_path)!r}, 'w')\nwhile os.getppid() == parent: time.sleep(0.01)"
    )
    command = [sys.executable, "-c", BUILD_CODE, warm_up_script, pins_path, environment_directory]
    with subprocess.Popen(command) as build_process:
        while not marker_path.exists() and build_process.poll() is None:
            time.sleep(0.01)
        build_process.kill()
    assert build_process.returncode == -signal.SIGKILL
    assert not (environment_directory / "ready.json").exists()

    warm_up_script.write_text(STUB_WARM_UP_CODE)
    build_environment(pins_path, environment_directory, NoSandbox())
    assert read_versions(environment_directory)["pymc"] == "1.2"
    assert not list(environment_directory.glob("unfinished-*"))


def test_build_replaces_environment_with_dangling_interpreter(tmp_path, environment_directory):
    pins_path = write_stub_pins(tmp_path, "tiny")
    interpreter = environment_directory / "venv/bin/python"
    build_environment(pins_path, environment_directory, NoSandbox())
    interpreter.unlink()
    interpreter.symlink_to(tmp_path / "uninstalled")
    build_environment(pins_path, environment_directory, NoSandbox())
    assert subprocess.run([interpreter, "-c", "import tiny"], check=False).returncode == 0


@pytest.mark.parametrize("line", ["absent @ file:///absent-1-py3-none-any.whl", "absent=1"])
def test_build_reports_install_failure_in_one_line(tmp_path, environment_directory, line):
    (tmp_path / "pins.txt").write_text(line)
    with pytest.raises(UserError, match=r"^[^\n]*could not install[^\n]*absent[^\n]*$"):
        build_environment(tmp_path / "pins.txt", environment_directory, NoSandbox())
    assert not (environment_directory / "ready.json").exists()


def test_build_rejects_pins_that_fail_warm_up(tmp_path, environment_directory):
    with pytest.raises(UserError, match=r"cannot fit and save.*No module named 'arviz'"):
        build_environment(write_stub_pins(tmp_path, "pymc"), environment_directory, NoSandbox())
    assert not (environment_directory / "ready.json").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("pins_name", "pymc_major_version"), [("agent.txt", "6"), ("agent-pymc5.txt", "5")]
)
def test_shipped_pins_warm_cache_for_every_model(
    tmp_path, environment_directory, require_program, pins_name, pymc_major_version
):
    require_program("bwrap")
    pins_path = SHIPPED_DIRECTORY / "envs" / pins_name
    build_environment(pins_path, environment_directory, BubblewrapSandbox())
    assert read_versions(environment_directory)["pymc"].startswith(f"{pymc_major_version}.")
    assert "Not warmed" not in (environment_directory / "warm_up.log").read_text()

    spec = create_sandbox_spec(tmp_path / "run", environment_directory, "bubblewrap")
    copy_compile_cache(environment_directory, spec)
    (spec.workspace / "model.py").write_text(
        "import pymc as pm\nwith pm.Model():\n"
        "    pm.Normal('y', pm.Normal('a'), pm.HalfNormal('b'), observed=[1.0, 2.0, 4.0])\n"
        "    pm.sample(100, chains=1, nuts_sampler='nutpie', random_seed=0)"
    )
    command = ["sh", "-c", "python model.py > log"]
    result = run_sandboxed(spec, command, timeout_seconds=600, variables={"NUMBA_DEBUG_CACHE": "1"})
    assert result.exit_code == 0
    assert "data loaded from '/home/agent/.pytensor" in (spec.workspace / "log").read_text()
