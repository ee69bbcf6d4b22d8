"""Reserve disk space for an attempt, so that its final records can be written on a full disk."""

import errno
import os
from collections.abc import Callable
from pathlib import Path

from skillbench.files import write_atomic

RESERVE_FILE = "reserve"
# Twice the longest reply, since a transcript contains it twice, plus a margin.
RESERVE_BYTES = 2_000_000


def create_disk_reserve(attempt_directory: Path) -> Path:
    """Write a placeholder file of `RESERVE_BYTES` in `attempt_directory`, and return its path."""
    reserve_path = attempt_directory / RESERVE_FILE
    # Random bytes, because a compressing file system would allocate no space for zeros.
    write_atomic(reserve_path, os.urandom(RESERVE_BYTES))
    return reserve_path


def write_with_disk_reserve(write: Callable[[], object], reserve_path: Path | None) -> None:
    """Call `write`. If the disk or quota is full, truncate `reserve_path` and call it once more.

    If `reserve_path` is None, the `OSError` propagates.
    """
    try:
        write()
    except OSError as error:
        if reserve_path is None or error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        # The empty file records that the disk was full, even if no further write succeeds.
        os.truncate(reserve_path, 0)
        write()


def is_disk_reserve_released(attempt_directory: Path) -> bool:
    """Return whether the reserve file was truncated, which means that the disk became full."""
    reserve_path = attempt_directory / RESERVE_FILE
    return reserve_path.exists() and reserve_path.stat().st_size == 0
