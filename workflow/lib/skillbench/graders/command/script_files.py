"""Read the files of a task's `tests/` and `solution/` directories."""

import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from skillbench.errors import UserError
from skillbench.ignored_files import CACHE_DIRECTORY_NAMES
from skillbench.tasks.inputs import MAX_DATA_BYTES

LOGS_MOUNT = "/logs/verifier"
# BenchFlow's names for the two directories. Scripts there may still use Harbor's.
HARBOR_DIRECTORY_NAMES = {"verifier": "tests", "oracle": "solution"}
SCRIPT_SUFFIXES = (".sh", ".py")


def list_mount_points(directory: Path) -> list[str]:
    """Return the absolute paths at which a task's scripts expect their own `directory`."""
    names = (directory.name, HARBOR_DIRECTORY_NAMES.get(directory.name, directory.name))
    return [f"/{name}" for name in dict.fromkeys(names)]


def list_files(directory: Path) -> dict[str, Path]:
    """Return the files under `directory` by relative POSIX path, sorted and without caches.

    Raise `UserError` if their total size exceeds `MAX_DATA_BYTES`.
    """
    paths = (
        path
        for path in sorted(directory.rglob("*"))
        if set(path.relative_to(directory).parts).isdisjoint(CACHE_DIRECTORY_NAMES)
    )
    files = {path.relative_to(directory).as_posix(): path for path in paths if path.is_file()}
    sizes = {path: path.stat().st_size for path in files.values()}
    if sum(sizes.values()) > MAX_DATA_BYTES:
        raise UserError(
            f"{max(sizes, key=sizes.__getitem__)}: takes {directory} over the limit of "
            f"{MAX_DATA_BYTES:,} bytes."
        )
    return files


def copy_scripts(
    directory: Path, output_directory: Path, path_replacements: Mapping[str, Path]
) -> None:
    """Copy the files under `directory` as executables, and scripts by `read_relocated_file`."""
    for name, source in list_files(directory).items():
        destination = output_directory / name
        destination.parent.mkdir(parents=True, exist_ok=True)
        if source.suffix in SCRIPT_SUFFIXES:
            destination.write_bytes(read_relocated_file(source, path_replacements))
        else:
            shutil.copyfile(source, destination)
        destination.chmod(0o755)


def read_relocated_file(path: Path, path_replacements: Mapping[str, Path | str]) -> bytes:
    """Return the content of `path`, with each key of `path_replacements` replaced by its value.

    The keys are absolute paths. Only shell and Python scripts are changed, and they also lose any
    BOM and get Unix line endings.
    """
    content = path.read_bytes()
    if path.suffix not in SCRIPT_SUFFIXES:
        return content
    content = content.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")
    if not path_replacements:
        return content
    pattern = rf"(?<![\w./}}-])(?:{'|'.join(path_replacements)})(?![\w.-])".encode()
    return re.sub(
        pattern, lambda match: str(path_replacements[match[0].decode()]).encode(), content
    )
