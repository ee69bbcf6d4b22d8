"""Find a run's stored attempts. They are under its run key, where Snakemake never deletes them."""

import os
import re
import secrets
import sys
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from skillbench.errors import UserError
from skillbench.files import compute_digest, write_atomic
from skillbench.store.integrity import (
    CorruptAttemptError,
    check_intact,
    compute_directory_signature,
)
from skillbench.store.ledger import Ledger
from skillbench.store.migrations import load_record
from skillbench.store.records import Attempt
from skillbench.study.paths import StudyPaths
from skillbench.study.plan import Plan
from skillbench.study.run_id import RunId

ATTEMPT_FILE = "attempt.json"
STARTED_FILE = "started.json"
# The attempt number, which only a redo increments; then a timestamp and a random suffix, so that
# stores can be merged.
ATTEMPT_DIRECTORY_PATTERN = re.compile(r"(\d+)(-\d{8}T\d{12}-[0-9a-f]{6})?")
REDO_MARKER_PATTERN = re.compile(r"redo-(\d+)")


def get_ledger(plan: Plan) -> Ledger:
    """Return the ledger of `plan`'s store, limited to its `budget_usd`."""
    return Ledger(plan.store_directory / "ledger", plan.config.budget_usd)


def get_attempt_number(attempt_directory: Path) -> int:
    """Return the number that starts the directory's name: 1, plus 1 for each redo."""
    return int(attempt_directory.name.partition("-")[0])


@dataclass(frozen=True)
class RunAttempts:
    """The attempts at one rep of one run key, each in a subdirectory of `directory`."""

    directory: Path
    paths: StudyPaths

    @classmethod
    def from_plan(cls, plan: Plan, run: RunId) -> RunAttempts:
        """Return the attempts at `run`, under the run key that it has in `plan`."""
        return cls(
            plan.store_directory / f"attempts/{plan.get_run_key(run)}/rep{run.rep}", plan.paths
        )

    @property
    def lock_path(self) -> Path:
        """The lock file that a job holds while it executes or recovers this run."""
        return self.directory / "lock"

    def list_directories(self) -> list[Path]:
        """List every attempt's directory, ordered by attempt number and then by start time."""
        directories = (
            self.directory / name
            for name in _list_visible_names(self.directory)
            if ATTEMPT_DIRECTORY_PATTERN.fullmatch(name)
        )
        return sorted(directories, key=lambda path: (get_attempt_number(path), path.name))

    def get_next_directory(self) -> Path:
        """Return a unique path for a new attempt, without creating the directory.

        Its attempt number is the one that a redo marker requests, or else 1.
        """
        attempt_number = self._get_requested_redo_number() or 1
        timestamp = f"{datetime.now(UTC):%Y%m%dT%H%M%S%f}"
        return self.directory / f"{attempt_number}-{timestamp}-{secrets.token_hex(3)}"

    def list_unfinished_directories(self) -> list[Path]:
        """List the attempts that have `started.json` but no `attempt.json`: running or killed."""
        return [
            directory
            for directory in self.list_directories()
            if not (directory / ATTEMPT_FILE).exists() and (directory / STARTED_FILE).exists()
        ]

    def load_finished(self) -> dict[Path, Attempt]:
        """Load each readable `attempt.json`, keyed by its directory, oldest first."""
        attempts = {}
        for directory in self.list_directories():
            with suppress(FileNotFoundError, UserError):
                attempts[directory] = load_record(Attempt, directory / ATTEMPT_FILE)
        return attempts

    def load_scorable(self) -> dict[Path, Attempt]:
        """Load the finished attempts that are not infrastructure failures, keyed by directory.

        The last entry is the one to score: the earliest attempt with the highest attempt number.
        """
        newest_first = [
            (directory, attempt)
            for directory, attempt in reversed(self.load_finished().items())
            if attempt.outcome != "infrastructure"
        ]
        return dict(sorted(newest_first, key=lambda item: get_attempt_number(item[0])))

    def list_scorable_or_corrupt_directories(self) -> list[Path]:
        """List the attempts that count as already paid for, in the order of `list_directories`.

        These are the scorable ones, and those whose `attempt.json` is unreadable, or is missing
        from a non-empty directory without `started.json`. Infrastructure failures and unfinished
        attempts are omitted, even if they had a cost.
        """
        # List the files before loading the records, since an attempt may finish in between.
        names_by_directory = {path: _list_visible_names(path) for path in self.list_directories()}
        finished = self.load_finished()
        ended_directories = [
            directory
            for directory, names in names_by_directory.items()
            if ATTEMPT_FILE in names or (names and STARTED_FILE not in names)
        ]
        return [
            directory
            for directory in ended_directories
            if directory not in finished or finished[directory].outcome != "infrastructure"
        ]

    def get_selected_directory(self) -> Path | None:
        """Return the verified directory of the attempt to score, or None if there is none.

        Raise `CorruptAttemptError` if its files are missing or modified, and `UserError` for an
        unrecognized subdirectory. A passed check is cached until a file's metadata changes.
        """
        if not self.directory.exists():
            return None
        cache_path = self.paths.logs_directory / "checked" / compute_digest(str(self.directory))
        signature = compute_directory_signature(self.directory)
        with suppress(FileNotFoundError):
            cached_signature, _, name = cache_path.read_text(errors="replace").partition(" ")
            if cached_signature == signature and name and (self.directory / name).is_dir():
                return self.directory / name
        directory = self._select_and_verify_attempt()
        if directory is not None:
            with suppress(OSError):
                cache_path.parent.mkdir(parents=True, exist_ok=True)
                cache_path.write_text(f"{signature} {directory.name}")
        return directory

    def is_due(self) -> bool:
        """Return whether a new attempt is needed: a redo is pending, or none is scorable.

        Unless a redo is pending, raise `CorruptAttemptError` if the attempt to score is corrupt,
        and `UserError` for an unrecognized subdirectory.
        """
        is_redo_pending = self._get_requested_redo_number() > self._get_latest_attempt_number()
        return is_redo_pending or self.get_selected_directory() is None

    def request_redo(self) -> None:
        """Write a marker that requests an attempt after the last scorable or corrupt one.

        It is idempotent until `cancel_redo`, so resuming after a kill does not pay twice.
        """
        if not self._get_requested_redo_number():
            write_atomic(self.directory / f"redo-{self._get_latest_attempt_number() + 1}", "")

    def cancel_redo(self) -> None:
        """Delete the redo markers, whether or not the redo has been executed."""
        for marker in self.directory.glob("redo*"):
            marker.unlink()

    def _select_and_verify_attempt(self) -> Path | None:
        """Compute the result of `get_selected_directory` without the cache."""
        for name in _list_visible_names(self.directory):
            path = self.directory / name
            if path.is_dir() and not ATTEMPT_DIRECTORY_PATTERN.fullmatch(name):
                raise UserError(
                    f"{path}: not a directory that skillbench created. Move it out of the store."
                )
        # In this order, since an attempt may finish between the two calls.
        paid_directories = self.list_scorable_or_corrupt_directories()
        scorable = self.load_scorable()
        for directory in paid_directories:
            is_latest = get_attempt_number(directory) == get_attempt_number(paid_directories[-1])
            if is_latest and directory not in scorable:
                raise CorruptAttemptError(
                    directory / ATTEMPT_FILE, "missing, corrupt or from a newer skillbench"
                )
        if not scorable:
            return None
        directory, attempt = scorable.popitem()
        check_intact(directory, attempt)
        return directory

    def _get_requested_redo_number(self) -> int:
        """Return the highest attempt number that a redo marker requests, or 0 without a marker."""
        matches = map(REDO_MARKER_PATTERN.fullmatch, _list_visible_names(self.directory))
        return max((int(match[1]) for match in matches if match), default=0)

    def _get_latest_attempt_number(self) -> int:
        """Return the highest number of a scorable or corrupt attempt, or 0 if there is none."""
        return max(map(get_attempt_number, self.list_scorable_or_corrupt_directories()), default=0)


def has_intact_attempt(attempts: RunAttempts, *, print_warning: bool = False) -> bool:
    """Return whether there is an attempt to score, treating a corrupt one as missing.

    The `partial` setting, which analyses only the finished runs, treats it that way. With
    `print_warning`, print the corruption to standard error.
    """
    try:
        return attempts.get_selected_directory() is not None
    except CorruptAttemptError as error:
        if print_warning:
            print(f"skillbench: {error}", file=sys.stderr)
        return False


def _list_visible_names(directory: Path) -> list[str]:
    """List the entries of `directory` except dotfiles, or nothing if it does not exist.

    Dotfiles are a file manager's metadata, or incomplete atomic writes.
    """
    try:
        return [name for name in os.listdir(directory) if not name.startswith(".")]  # noqa: PTH208
    except FileNotFoundError, NotADirectoryError:
        return []
