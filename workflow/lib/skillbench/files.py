"""Hash values and files, write files atomically, and read users' text files."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from skillbench.errors import UserError

MAX_TEXT_BYTES = 1_000_000
MAX_SHOWN_BYTES = 2_000_000
BINARY_PROBE_BYTES = 8_000


def compute_digest(*values: object) -> str:
    """Return the first 20 hex digits of the SHA-256 of `values` as JSON with sorted keys."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:20]


def compute_file_digest(path: Path) -> str:
    """Return the SHA-256 of the contents of the file at `path`, in hex."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_atomic(path: Path, content: str | bytes) -> None:
    """Replace the file at `path` with `content` atomically, creating its parent directories."""
    with open_atomic(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


@contextmanager
def open_atomic(path: Path) -> Iterator[IO[bytes]]:
    """Yield a temporary binary file that atomically replaces `path` when the block succeeds.

    After an exception or a crash, `path` keeps its previous contents.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    # Without the name of `path`, which may already have the maximum length.
    temporary_path = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with temporary_path.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def format_path(path: Path) -> str:
    """Format `path`. One in the home directory gets both spellings: "~/NAME (PATH)"."""
    home = Path(os.path.expanduser("~"))  # noqa: PTH111
    if home.name and path.is_relative_to(home):
        return f"~/{path.relative_to(home)} ({path})"
    return str(path)


def read_text(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> str:
    """Return the UTF-8 text at `path`, with Unix line endings and no byte-order mark.

    Raise `UserError` if the file is unreadable, is not UTF-8 or is larger than `max_bytes`.
    """
    try:
        if path.stat().st_size > max_bytes:
            raise UserError(f"{path}: larger than the limit of {max_bytes:,} bytes.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UserError(f"{format_path(path)}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise UserError(f"{path}: not UTF-8 text. Save it as UTF-8.") from None


def read_text_with_marks(path: Path) -> str:
    """Return the text of `path` for a model: a mark if it is binary, and one after a huge text."""
    size = path.stat().st_size
    with path.open("rb") as file:
        content = file.read(MAX_SHOWN_BYTES)
    if b"\0" in content[:BINARY_PROBE_BYTES]:
        return f"[not shown: {size:,} bytes that are not text]"
    text = content.decode("utf-8-sig", "replace")
    if size > MAX_SHOWN_BYTES:
        text += f"\n[not shown: {size - MAX_SHOWN_BYTES:,} more bytes, too many to be requested]"
    return text
