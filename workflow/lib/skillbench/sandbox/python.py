"""A Python interpreter, and the directories that a sandbox must mount for it."""

import site
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

# Loads the grader's monitor while a task's tests run, even if they replace PYTHONPATH.
MONITOR_PTH_NAME = "_test_monitor.pth"
MONITOR_PTH_TEXT = (
    'import os, sys; "TEST_MONITOR_PATH" in os.environ and sys.version_info >= (3, 7) and '
    '(sys.path.append(os.environ["TEST_MONITOR_PATH"]), __import__("_test_monitor"))\n'
)


@dataclass(frozen=True)
class PythonEnvironment:
    """An interpreter and the directories that it needs."""

    executable: Path
    """The interpreter's path on the host."""
    mounted_executable: Path
    """The interpreter's path in the sandbox."""
    mounts: Mapping[Path, Path]
    """Host directories, by their mount point in the sandbox."""

    @classmethod
    def from_current_interpreter(cls) -> PythonEnvironment:
        """Describe the running interpreter, with its directories mounted at their host paths."""
        executable = Path(sys.executable)
        site_directories = [Path(directory) for directory in site.getsitepackages()]
        if site.ENABLE_USER_SITE:
            site_directories.append(Path(site.getusersitepackages()))
        directories = [Path(sys.prefix), *site_directories, *_list_base_prefixes(executable)]
        return cls(executable, executable, {path: path for path in directories})

    @classmethod
    def from_venv(cls, prefix: Path) -> PythonEnvironment:
        """Describe the virtual environment at `prefix`.

        It is mounted at /opt/env, so that its host path never reaches a model.
        """
        executable = prefix.absolute() / "bin/python"
        mounts = {path: path for path in _list_base_prefixes(executable)}
        return cls(executable, Path("/opt/env/bin/python"), {**mounts, Path("/opt/env"): prefix})


def _list_base_prefixes(executable: Path) -> list[Path]:
    """List the Python installation behind each absolute symlink in the chain from `executable`."""
    prefixes = []
    while executable.is_symlink():
        target = executable.readlink()
        executable = executable.parent / target
        if target.is_absolute():
            prefixes.append(executable.parent.parent)
    return [path for path in prefixes if (path / "lib").is_dir() and any(path.glob("lib/python3*"))]
