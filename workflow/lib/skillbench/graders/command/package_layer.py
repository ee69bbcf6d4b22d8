"""The packages that a task's tests install, kept as a layer of its image that only the tests get.

The tests still run their install commands, which then find the packages present.
"""

import os
from contextlib import suppress
from pathlib import Path, PurePosixPath

from skillbench.sandbox.archive import extract_members, iterate_members
from skillbench.sandbox.scratch import remove_scratch_directory
from skillbench.tasks.images import ImageManifest

# Files in these directories are only caches or logs, so either version of one will do.
CACHE_DIRECTORY_NAMES = frozenset({".cache", ".npm", "__pycache__"})
CACHE_PREFIXES = ("var/cache/", "var/lib/apt/", "var/log/")


def save_layer(upper_directory: Path, manifest: ImageManifest, output_directory: Path) -> None:
    """Copy the installed packages in the overlay's `upper_directory` to `output_directory`.

    The tests' other files are omitted. Nothing is stored if the file system cannot hold a layer.
    """
    sources = {member.name: (member, path) for member, path in iterate_members(upper_directory)}
    package_paths = {PurePosixPath(name) for name in sources if manifest.is_package_path(name)}
    parents = {parent for path in package_paths for parent in path.parents}
    members = [
        member
        for name, (member, _) in sources.items()
        if PurePosixPath(name) in package_paths or PurePosixPath(name) in parents
    ]
    staging_directory = output_directory.with_suffix(".unfinished")
    remove_scratch_directory(staging_directory)
    with suppress(OSError):
        staging_directory.mkdir()
        extract_members(
            members, lambda member: sources[member.name][1].open("rb"), staging_directory
        )
        staging_directory.rename(output_directory)
    remove_scratch_directory(staging_directory)


def is_compatible(layer_directory: Path, upper_directory: Path) -> bool:
    """Return whether the layer exists, and has no file that the work in `upper_directory` has too.

    Two versions of one package would be mixed, so the tests must then install theirs anew.
    """
    if not layer_directory.is_dir():
        return False
    for parent, directory_names, file_names in upper_directory.walk():
        relative_parent = parent.relative_to(upper_directory)
        layer_parent = layer_directory / relative_parent
        if any(os.path.lexists(layer_parent / name) for name in file_names):
            return False
        directory_names[:] = [
            name
            for name in directory_names
            if name not in CACHE_DIRECTORY_NAMES
            and not f"{relative_parent / name}/".startswith(CACHE_PREFIXES)
            and os.path.lexists(layer_parent / name)
        ]
    return True
