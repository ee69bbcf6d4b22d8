"""Store the exact state of a workspace, whose contents are untrusted, and restore it.

A snapshot is a directory. `state.tar` lists every entry of the workspace. `files/` has the regular
files that the agent wrote, for people and the judge to read. No content is stored twice: the
member for a file in `files/`, or for an unchanged input, only refers to it.
"""

import mmap
import os
import shutil
import stat
import tarfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import IO

from skillbench.errors import UserError
from skillbench.files import compute_file_digest, open_atomic
from skillbench.ignored_files import (
    CACHE_DIRECTORY_NAMES,
    CACHE_MARKER_NAME,
    DEPENDENCY_DIRECTORY_NAMES,
    VENV_ENTRY_NAMES,
    VENV_MARKER_NAME,
)
from skillbench.sandbox.archive import extract_members, is_whiteout, iterate_members, open_member
from skillbench.sandbox.scratch import remove_scratch_directory
from skillbench.text import CONTROL_CHARACTERS, replace_control_characters

STATE_FILE = "state.tar"
FILES_SUBDIRECTORY = "files"
# Its value is `FILES_SUBDIRECTORY` or `INPUT_SOURCE`.
SOURCE_HEADER = "SKILLBENCH.source"
INPUT_SOURCE = "input"
# The limits on the state. Beyond them it is incomplete.
MAX_ENTRY_COUNT = 500_000
MAX_TOTAL_BYTES = 3_000_000_000
MAX_PATH_BYTES = 3_000
# The limits on `files/`. Beyond them a file is stored in `state.tar`.
MAX_FILES = 5_000
MAX_LISTED_PATH_BYTES = 800
UNLISTED_DIRECTORY_NAMES = frozenset({".git", *CACHE_DIRECTORY_NAMES})
MAX_REPORTED_COUNT = 50


@dataclass
class WorkspaceChanges:
    """A summary of how a workspace differs from its base. Paths are relative to the workspace."""

    files: dict[str, str] = field(default_factory=dict)
    """The SHA-256 of each file in `files/`."""
    executable: list[str] = field(default_factory=list)
    """The paths in `files` that are executable."""
    links: dict[str, str] = field(default_factory=dict)
    """The targets of the first `MAX_REPORTED_COUNT` symbolic links."""
    removed: list[str] = field(default_factory=list)
    """The paths in the base that are no longer regular files."""
    not_collected: dict[str, str] = field(default_factory=dict)
    """The reason why an entry is missing from the state, for the first `MAX_REPORTED_COUNT`."""

    def record_skipped_entry(self, name: str, reason: str) -> None:
        """Add `name` to `not_collected`, unless that is full."""
        if len(self.not_collected) < MAX_REPORTED_COUNT:
            self.not_collected[replace_control_characters(name)[:200]] = reason


def save_snapshot(
    workspace: Path,
    output_directory: Path,
    input_digests: Mapping[str, str],
    secrets: Sequence[bytes] = (),
    is_listed: Callable[[str], bool] = lambda name: True,
) -> WorkspaceChanges:
    """Store the state of `workspace`, in which nothing may still run, in `output_directory`.

    `input_digests` has the SHA-256 of each input file, by relative path. An entry that contains one
    of `secrets` or exceeds a limit is omitted, and named in the result. Only paths that satisfy
    `is_listed` are copied to `files/` or summarized.
    """
    # An earlier call may have been killed.
    remove_scratch_directory(output_directory / FILES_SUBDIRECTORY)
    with (
        open_atomic(output_directory / STATE_FILE) as file,
        tarfile.open(fileobj=file, mode="w") as archive,
    ):
        writer = _SnapshotWriter(archive, output_directory, input_digests, secrets, is_listed)
        if workspace.is_dir() and not workspace.is_symlink():
            for member, path in iterate_members(workspace, writer.admit_entry):
                writer.add_member(member, path)
    writer.changes.removed += [name for name in input_digests if name not in writer.file_names]
    return writer.changes


def restore_snapshot(
    snapshot_directory: Path,
    inputs: Mapping[str, Path],
    workspace: Path,
    is_included: Callable[[tarfile.TarInfo], bool] = lambda member: True,
) -> None:
    """Recreate the state stored in `snapshot_directory` in the empty directory `workspace`.

    `inputs` has the source of each input file, by relative path. A member that fails `is_included`
    is omitted with its contents.
    """
    files_directory = (snapshot_directory / FILES_SUBDIRECTORY).resolve()
    with tarfile.open(snapshot_directory / STATE_FILE) as archive:

        def open_content(member: tarfile.TarInfo) -> IO[bytes]:
            if member.islnk():
                member = archive.getmember(member.linkname)
            source = member.pax_headers.get(SOURCE_HEADER)
            if source is None:
                return open_member(archive, member)
            if source == INPUT_SOURCE:
                return inputs[member.name].open("rb")
            path = (files_directory / member.name).resolve()
            # Users share results directories, so a stored link must not expose a host file.
            if not path.is_relative_to(files_directory):
                raise UserError(f"{files_directory / member.name}: links outside the attempt.")
            return path.open("rb")

        excluded_names: set[str] = set()
        members = []
        for member in archive:
            if member.name.rpartition("/")[0] in excluded_names or not is_included(member):
                excluded_names.add(member.name)
            else:
                members.append(member)
        extract_members(members, open_content, workspace)


def list_archived_files(snapshot_directory: Path) -> list[str]:
    """Return the written files that are only in `state.tar`, except those of Git and caches."""
    # An attempt that an earlier release stored has no state.
    if not (snapshot_directory / STATE_FILE).exists():
        return []
    with tarfile.open(snapshot_directory / STATE_FILE) as archive:
        return [
            member.name
            for member in archive
            if member.isreg()
            and SOURCE_HEADER not in member.pax_headers
            and UNLISTED_DIRECTORY_NAMES.isdisjoint(member.name.split("/"))
        ]


@dataclass
class _SnapshotWriter:
    """Adds the entries of a workspace to `archive`, within the limits. See `save_snapshot`."""

    archive: tarfile.TarFile
    output_directory: Path
    input_digests: Mapping[str, str]
    secrets: Sequence[bytes]
    is_listed: Callable[[str], bool]
    changes: WorkspaceChanges = field(default_factory=WorkspaceChanges)
    file_names: set[str] = field(default_factory=set)
    """The regular files that were stored, in any way."""
    dependency_names: set[str] = field(default_factory=set)
    """The entries that hold or are among installed packages."""
    entry_count: int = 0
    total_bytes: int = 0

    def admit_entry(self, name: str) -> bool:
        """Count the entry `name`, and return whether it is within the limits on count and path."""
        self.entry_count += 1
        if self.entry_count > MAX_ENTRY_COUNT:
            reason = f"a run may leave {MAX_ENTRY_COUNT:,} entries"
        elif len(os.fsencode(name)) > MAX_PATH_BYTES:
            reason = f"its path is longer than {MAX_PATH_BYTES:,} bytes"
        elif self._has_secret(os.fsencode(name)):
            name, reason = "A file", "its name holds the credential"
        else:
            return True
        self.changes.record_skipped_entry(name, reason)
        return False

    def add_member(self, member: tarfile.TarInfo, path: Path) -> None:
        """Store `member`, which describes `path`, or record why it is omitted."""
        name = member.name
        is_file = member.isreg() or member.islnk()
        size_bytes = path.stat().st_size if is_file else 0
        is_unchanged = (
            is_file
            and name in self.input_digests
            and size_bytes <= MAX_TOTAL_BYTES
            and compute_file_digest(path) == self.input_digests[name]
        )
        if name != "." and self._is_dependency(member, path):
            self.dependency_names.add(name)
        is_listed = self._can_list(name)
        is_copied = (
            is_file and is_listed and not is_unchanged and len(self.changes.files) < MAX_FILES
        )
        stored_bytes = 0 if is_unchanged or (member.islnk() and not is_copied) else size_bytes
        if reason := self._get_skip_reason(member, path, stored_bytes):
            self.changes.record_skipped_entry(name, reason)
            return
        self.total_bytes += stored_bytes
        if is_file:
            self.file_names.add(name)
        if is_copied:
            self._copy_file(member, path)
        elif is_listed and is_whiteout(member):
            self.changes.removed.append(name)
        elif is_listed and member.issym() and len(self.changes.links) < MAX_REPORTED_COUNT:
            self.changes.links[name] = replace_control_characters(member.linkname)[:200]
        if member.isreg() and (is_copied or is_unchanged):
            source = FILES_SUBDIRECTORY if is_copied else INPUT_SOURCE
            member.pax_headers = {**member.pax_headers, SOURCE_HEADER: source}
            member.size = 0
        if member.size:
            with path.open("rb") as content:
                self.archive.addfile(member, content)
        else:
            self.archive.addfile(member)

    def _get_skip_reason(self, member: tarfile.TarInfo, path: Path, stored_bytes: int) -> str:
        """Return why `member`, which needs `stored_bytes` of space, is omitted, or "" if not."""
        if member.islnk() and member.linkname not in self.file_names:
            return "it is a hard link to a file that was not kept"
        if self.total_bytes + stored_bytes > MAX_TOTAL_BYTES:
            return f"a run may leave {MAX_TOTAL_BYTES:,} bytes"
        metadata = os.fsencode(" ".join([member.linkname, *member.pax_headers.values()]))
        has_secret = self._has_secret(metadata)
        if stored_bytes and self.secrets:
            with (
                path.open("rb") as file,
                mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
            ):
                has_secret |= self._has_secret(content)
        return "it holds the credential" if has_secret else ""

    def _has_secret(self, content: bytes | mmap.mmap) -> bool:
        return any(content.find(secret) >= 0 for secret in self.secrets)

    def _is_dependency(self, member: tarfile.TarInfo, path: Path) -> bool:
        """Return whether `member`, which describes `path`, holds or is among installed packages."""
        if member.name.rpartition("/")[0] in self.dependency_names:
            return True
        if path.name in VENV_ENTRY_NAMES and os.path.lexists(path.with_name(VENV_MARKER_NAME)):
            return True
        return member.isdir() and (
            path.name in DEPENDENCY_DIRECTORY_NAMES
            # uv also marks a virtual environment as a cache.
            or (
                os.path.lexists(path / CACHE_MARKER_NAME)
                and not os.path.lexists(path / VENV_MARKER_NAME)
            )
        )

    def _can_list(self, name: str) -> bool:
        """Return whether `name` is work that a person would read, with a name that JSON holds."""
        return (
            not CONTROL_CHARACTERS.search(name)
            and "\n" not in name
            and len(name.encode()) <= MAX_LISTED_PATH_BYTES
            and UNLISTED_DIRECTORY_NAMES.isdisjoint(PurePosixPath(name).parts[:-1])
            and (name in self.input_digests or name not in self.dependency_names)
            and self.is_listed(name)
        )

    def _copy_file(self, member: tarfile.TarInfo, path: Path) -> None:
        """Copy `path` into `files/`, read-only, and add it to `changes`."""
        destination = self.output_directory / FILES_SUBDIRECTORY / member.name
        with path.open("rb") as source, open_atomic(destination) as output:
            shutil.copyfileobj(source, output)
        is_executable = member.mode & stat.S_IXUSR
        destination.chmod(0o555 if is_executable else 0o444)
        self.changes.files[member.name] = compute_file_digest(destination)
        if is_executable:
            self.changes.executable.append(member.name)
