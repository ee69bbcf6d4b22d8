"""Verify that an attempt's stored files are unchanged since its run."""

import os
from contextlib import suppress
from pathlib import Path

from skillbench.errors import UserError
from skillbench.files import compute_digest, compute_file_digest
from skillbench.records import Record
from skillbench.sandbox.snapshot import STATE_FILE
from skillbench.store.migrations import is_format_1_log_truncated, load_record
from skillbench.store.records import Attempt

TRANSCRIPT_FILE = "transcript.jsonl"
REQUEST_FILE = "request.json"
NETWORK_FILE = "network.jsonl"
PRUNED_FILE = "pruned.json"


class CorruptAttemptError(UserError):
    """A file of a stored attempt is missing, modified or unreadable."""

    def __init__(self, path: Path, problem: str) -> None:
        super().__init__(f"{path}: {problem}, so its run is not scored. Restore it from a backup.")


class PruneRecord(Record):
    """`pruned.json`: the files that `skillbench prune` deleted from an attempt."""

    files: tuple[str, ...]


def compute_log_digests(attempt_directory: Path) -> dict[str, str]:
    """Return the SHA-256 of the transcript, the first request and the network log, by name."""
    log_paths = (attempt_directory / name for name in (TRANSCRIPT_FILE, REQUEST_FILE, NETWORK_FILE))
    return {path.name: compute_file_digest(path) for path in log_paths if path.exists()}


def list_pruned_files(attempt_directory: Path, attempt: Attempt) -> list[str]:
    """List the files that `skillbench prune` deleted from the attempt and that are still absent.

    The paths are relative to the workspace. Raise `UserError` if `pruned.json` is corrupt.
    """
    record_path = attempt_directory / PRUNED_FILE
    if not record_path.exists():
        return []
    files_directory = attempt_directory / attempt.files_directory
    names = load_record(PruneRecord, record_path).files
    return [name for name in names if not (files_directory / name).exists()]


def check_intact(attempt_directory: Path, attempt: Attempt) -> None:
    """Raise `CorruptAttemptError` if a log or an unpruned file is missing or modified.

    Otherwise a file lost from the store would be scored as one that the agent never wrote.
    """
    try:
        pruned_names = list_pruned_files(attempt_directory, attempt)
    except UserError:
        raise CorruptAttemptError(attempt_directory / PRUNED_FILE, "corrupt") from None
    file_digests = {
        attempt_directory / attempt.files_directory / name: digest
        for name, digest in attempt.files.items()
        if name not in pruned_names
    }
    log_digests = {attempt_directory / name: digest for name, digest in attempt.logs.items()}
    if attempt.state_digest:
        log_digests[attempt_directory / STATE_FILE] = attempt.state_digest
    for path, expected_digest in (file_digests | log_digests).items():
        if not path.is_file():
            raise CorruptAttemptError(path, "missing")
        if compute_file_digest(path) != expected_digest:
            raise CorruptAttemptError(path, "modified since the run")
    if attempt.turns > 0:
        for path in (attempt_directory / TRANSCRIPT_FILE, attempt_directory / REQUEST_FILE):
            if not path.is_file():
                raise CorruptAttemptError(path, "missing")
            if is_format_1_log_truncated(attempt, path):
                raise CorruptAttemptError(path, "truncated")


def check_measurable(attempt_directory: Path, attempt: Attempt) -> None:
    """Raise `CorruptAttemptError` if the attempt is not intact, or `UserError` if it was pruned."""
    check_intact(attempt_directory, attempt)
    if pruned_names := list_pruned_files(attempt_directory, attempt):
        raise UserError(
            f"{attempt_directory}: {pruned_names[0]} was pruned, so the run cannot be measured "
            "again."
        )


def compute_directory_signature(directory: Path) -> str:
    """Hash the name, size, modification time and inode of every file under `directory`.

    The result changes when a file does, and no file's content is read.
    """
    entries = []
    for parent, _, names in os.walk(directory):
        entries.append(parent)
        for name in names:
            # A running attempt creates and renames files.
            with suppress(FileNotFoundError):
                status = os.lstat(f"{parent}/{name}")
                entries.append(f"{name} {status.st_size} {status.st_mtime_ns} {status.st_ino}")
    return compute_digest(entries)
