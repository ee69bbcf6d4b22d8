"""Store and read the reason why a study halted. Once one is stored, jobs start no paid work."""

from contextlib import suppress

from skillbench.errors import UserError
from skillbench.files import write_atomic
from skillbench.study.paths import StudyPaths


def record_halt(paths: StudyPaths, message: str) -> None:
    """Store `message` as the reason to halt, unless one exists: later failures are its effects.

    An `OSError`, such as from a full disk, is ignored.
    """
    if not paths.halt_file.exists():
        # On a full disk the message still reaches the terminal.
        with suppress(OSError):
            write_atomic(paths.halt_file, message)


def read_halt_message(paths: StudyPaths) -> str | None:
    """Return the reason why the study stopped, or None if it has not."""
    return paths.halt_file.read_text("utf-8") if paths.halt_file.exists() else None


def raise_if_halted(paths: StudyPaths) -> None:
    """Raise `UserError` with the stored reason if another job has stopped the study."""
    if message := read_halt_message(paths):
        raise UserError(message)
