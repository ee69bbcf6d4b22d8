"""`scripts/setup.sh`, with the real uv, on a project that has no dependencies but uv itself."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from importlib.metadata import version
from pathlib import Path

import pytest
from uv import find_uv_bin

from skillbench.paths import SHIPPED_DIRECTORY

PYTHON_VERSION = (SHIPPED_DIRECTORY / ".python-version").read_text().strip()
PYPROJECT = """\
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"

[project]
name = "sample"
version = "1"
"""


@pytest.fixture
def clone(tmp_path):
    clone = tmp_path / "my clone"
    for name in ("scripts", "envs", "sample"):
        (clone / name).mkdir(parents=True)
    shutil.copy(SHIPPED_DIRECTORY / "scripts/setup.sh", clone / "scripts")
    (clone / ".python-version").write_text(f"{sysconfig.get_python_version()}\n")
    (clone / "envs/harness.txt").write_text(f"uv=={version('uv')}\n")
    (clone / "pyproject.toml").write_text(PYPROJECT)
    (clone / "sample/__init__.py").touch()
    return clone


def run_setup(clone, **variables):
    script = "source scripts/setup.sh harness; python -c 'import sample, sys; print(sys.prefix)'"
    return subprocess.run(
        ["bash", "-euo", "pipefail", "-c", script],
        cwd=clone,
        env=os.environ | {"UV_PYTHON_DOWNLOADS": "never"} | variables,
        capture_output=True,
        text=True,
        check=False,
    )


def test_every_file_requires_the_version_in_python_version_file():
    patterns = {
        "pyproject.toml": r'requires-python = ">=([\d.]+)"',
        "Containerfile": r"BASE=python:([\d.]+)-",
        "docs/measuring.md": r'python-version: "([\d.]+)"',
    }
    for name, pattern in patterns.items():
        assert re.findall(pattern, (SHIPPED_DIRECTORY / name).read_text()) == [PYTHON_VERSION]


def test_setup_without_compiler_fails_with_one_line_remedy(clone):
    process = run_setup(clone, CC="no-such-compiler")
    assert process.returncode == 1
    [line] = process.stderr.splitlines()
    assert "needs a C compiler: run `sudo apt install gcc`" in line
    assert not (clone / ".venv").exists()


@pytest.mark.slow
@pytest.mark.ci
@pytest.mark.parametrize("has_uv", [True, False])
def test_setup_works_when_active_python_has_no_pip(clone, tmp_path, has_uv):
    active = tmp_path / "active"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", active], check=True)
    if has_uv:
        (active / "bin/uv").symlink_to(find_uv_bin())
    search_path = f"{active}/bin:{sys.base_prefix}/bin:/usr/bin:/bin"
    process = run_setup(clone, PATH=search_path, VIRTUAL_ENV=str(active))
    assert process.stdout.strip() == str(clone / ".venv"), process.stderr


@pytest.mark.slow
@pytest.mark.ci
def test_setup_replaces_venv_of_another_python_version_once(clone):
    (clone / ".bootstrap/bin").mkdir(parents=True)
    (clone / ".bootstrap/bin/uv").symlink_to(find_uv_bin())
    old_packages = clone / ".venv/lib/python3.12/site-packages"
    old_packages.mkdir(parents=True)
    (clone / ".venv/pyvenv.cfg").write_text("version_info = 3.12.1\n")
    (clone / ".venv/bin").mkdir()
    (clone / ".venv/bin/python").symlink_to(Path(sys.executable).resolve())

    process = run_setup(clone)

    assert process.stdout.strip() == str(clone / ".venv"), process.stderr
    assert not old_packages.exists()
    assert run_setup(clone, CC="no-such-compiler").stderr == ""
