"""File locks. The kernel releases them when the process exits, so a kill leaves no stale lock."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def lock_file(path: Path, *, wait: bool = True) -> Iterator[bool]:
    """Hold an exclusive lock on `path` during the block, and yield whether it was acquired.

    If it is already locked, block until it is released, or yield False if `wait` is false.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            is_acquired = False
        else:
            is_acquired = True
        yield is_acquired
