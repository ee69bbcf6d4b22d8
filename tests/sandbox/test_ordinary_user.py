"""As root, repeat the outcome, state and isolation tests as an unprivileged user."""

import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from skillbench.paths import SHIPPED_DIRECTORY

NOBODY_ID = "65534"
TEST_FILES = (
    "tests/agents/test_outcomes.py",
    "tests/graders/test_command_state.py",
    "tests/sandbox/test_isolation.py",
    "tests/sandbox/test_overlay.py",
)


def build_mount_options(required_paths):
    """Return bwrap options that make `required_paths` readable by any user.

    A parent directory that only root may enter is replaced by one that has only those paths.
    """
    options = ["--dev-bind", "/", "/", "--perms", "1777", "--tmpfs", "/tmp"]
    parents = {parent for path in required_paths for parent in path.parents} - {Path("/tmp")}
    for parent in sorted(parents):
        options += ["--dir" if parent.stat().st_mode & stat.S_IXOTH else "--tmpfs", parent]
    for path in required_paths:
        if not path.is_symlink():
            options += ["--ro-bind", path, path]
    return options


@pytest.mark.parametrize("test_file", TEST_FILES)
def test_repeated_test_file_exists(test_file):
    assert (SHIPPED_DIRECTORY / test_file).is_file()


@pytest.mark.slow
@pytest.mark.ci
def test_outcome_and_isolation_tests_pass_without_root(require_program):
    if os.geteuid() != 0:
        pytest.skip("these tests are already running as an unprivileged user")
    required_paths = [*Path(sys.base_prefix).iterdir(), *SHIPPED_DIRECTORY.iterdir()]
    command = [
        *(require_program("bwrap"), *build_mount_options(required_paths), "--cap-add", "ALL"),
        *(require_program("setpriv"), f"--reuid={NOBODY_ID}", f"--regid={NOBODY_ID}"),
        *("--clear-groups", "--inh-caps=-all"),
        *(sys.executable, "-m", "pytest", "-q", "-rap", "-p", "no:cacheprovider"),
        *("-m", "not slow or ci", *TEST_FILES),
    ]
    result = subprocess.run(
        command,
        cwd=SHIPPED_DIRECTORY,
        env={"PATH": "/usr/bin:/bin", "HOME": "/tmp/home", "CI": "true", "LANG": "C.UTF-8"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert "skipped" not in result.stdout.splitlines()[-1], result.stdout
    for test_file in TEST_FILES:
        assert f"PASSED {test_file}::" in result.stdout, f"no test in {test_file} was run"
