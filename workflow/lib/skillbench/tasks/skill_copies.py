"""Find the copies of a task's skills in its built image, wherever the Dockerfile put them."""

import hashlib
import posixpath
import tarfile
from collections.abc import Collection
from pathlib import Path, PurePosixPath

from skillbench.files import compute_file_digest
from skillbench.sandbox.archive import open_member
from skillbench.tasks.task import SKILLS_SUBDIRECTORY

# Shorter files, such as an empty `__init__.py`, are often equal by chance.
MIN_DISTINCTIVE_BYTES = 64


def find_skill_copies(
    archive: tarfile.TarFile, context: Path, required_directories: Collection[str]
) -> set[PurePosixPath]:
    """Return the members of the image `archive` that come from `skills/` in the build `context`.

    They are each directory that has a skill's name and a SKILL.md, with all that a build step added
    to it; each other file with the content of a skill's file; and the links and directories that
    only lead to those. `required_directories`, such as the working directory, always remain.
    """
    skills_directory = context / SKILLS_SUBDIRECTORY
    skill_names = {
        path.parent.name for path in skills_directory.rglob("SKILL.md", case_sensitive=False)
    } - {SKILLS_SUBDIRECTORY}
    members = {PurePosixPath(member.name): member for member in archive}
    required_paths = {
        path
        for directory in required_directories
        for path in _list_lineage(PurePosixPath(directory.lstrip("/")))
    }
    matching_files = _find_matching_files(archive, context)
    # Short files count too, beside a copy of a SKILL.md under another name.
    renamed_directories = {path.parent for path in matching_files if _is_skill_file(path)}
    roots = {
        path.parent for path in members if _is_skill_file(path) and path.parent.name in skill_names
    } - required_paths
    roots |= {
        path
        for path in matching_files
        if members[path].size >= MIN_DISTINCTIVE_BYTES
        or not renamed_directories.isdisjoint(path.parents)
    }
    copies = {path for path in members if not roots.isdisjoint(_list_lineage(path))}
    if not copies:
        return copies
    for path, member in members.items():
        target = f"/{member.linkname}" if member.islnk() else member.linkname
        if target and _resolve_link(path, target) in copies:
            copies.add(path)
    # The name of an emptied directory could still identify a skill.
    emptied_directories = {parent for path in copies for parent in path.parents}
    for path in members.keys() - copies - emptied_directories:
        emptied_directories.difference_update(path.parents)
    return copies | {path for path in emptied_directories - required_paths if len(path.parts) > 1}


def _find_matching_files(archive: tarfile.TarFile, context: Path) -> set[PurePosixPath]:
    """Return the files in `archive` whose content `context` has only among the skills."""
    skills_directory = context / SKILLS_SUBDIRECTORY
    sizes = {path: path.stat().st_size for path in context.rglob("*") if path.is_file()}
    skill_files = {path for path in sizes if path.is_relative_to(skills_directory)}
    skill_sizes = {sizes[path] for path in skill_files}
    # A SKILL.md is never an input of the task, even if the context has a second copy.
    input_digests = {
        compute_file_digest(path)
        for path in sizes.keys() - skill_files
        if sizes[path] in skill_sizes and not _is_skill_file(path)
    }
    skill_digests = set(map(compute_file_digest, skill_files)) - input_digests
    return {
        PurePosixPath(member.name)
        for member in archive
        if member.isreg()
        and member.size in skill_sizes
        and hashlib.sha256(open_member(archive, member).read()).hexdigest() in skill_digests
    }


def _is_skill_file(path: Path | PurePosixPath) -> bool:
    return path.name.lower() == "skill.md"


def _list_lineage(path: PurePosixPath) -> tuple[PurePosixPath, ...]:
    """Return `path` and its ancestors."""
    return (path, *path.parents)


def _resolve_link(link: PurePosixPath, target: str) -> PurePosixPath:
    """Return the path, relative to the image's root, that `target` names from `link`."""
    return PurePosixPath(posixpath.normpath("/" / link.parent / target).lstrip("/"))
