"""Temporary directories for sandboxes. They are outside the study, whose path no model may see."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

SCRATCH_PREFIX = "skillbench-"


def create_scratch_directory(parent: str | None = None) -> Path:
    """Create and return a directory in `parent`, or in the system's temporary directory if None."""
    # Resolved to match the working directory that a program reports: on macOS the temporary
    # directory is behind a symlink.
    return Path(tempfile.mkdtemp(prefix=SCRATCH_PREFIX, dir=parent)).resolve()


def is_scratch_directory(path: Path) -> bool:
    """Return whether the name of `path` has the prefix that `create_scratch_directory` uses."""
    return path.name.startswith(SCRATCH_PREFIX)


def remove_scratch_directory(scratch: Path) -> None:
    """Delete `scratch`, even if the program made its directories read-only. Ignore errors."""
    with suppress(OSError):
        scratch.chmod(0o700)
    for parent, directory_names, _ in scratch.walk():
        for name in directory_names:
            with suppress(OSError):
                (parent / name).chmod(0o700)
    shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def open_scratch_directory(parent: str | None = None) -> Iterator[Path]:
    """Yield a new scratch directory in `parent`, and delete it afterwards."""
    scratch = create_scratch_directory(parent)
    try:
        yield scratch
    finally:
        remove_scratch_directory(scratch)
