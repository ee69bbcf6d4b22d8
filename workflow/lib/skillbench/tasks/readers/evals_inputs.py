"""Locate the input files of an `evals.json` entry, and choose their paths in the workspace."""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path, PurePosixPath

from skillbench.errors import UserError
from skillbench.files import compute_digest, write_atomic
from skillbench.tasks.inputs import InputScan
from skillbench.tasks.readers.base import ReadContext
from skillbench.tasks.readers.evals_fields import JsonObject, get_first_value
from skillbench.tasks.task import DEFAULT_LAYOUT

# As task inputs, these paths in a skill's directory would give the skill to the control arm.
SKILL_CONTENT_PATH = re.compile(r"\.$|SKILL\.md$|(references?|scripts)(/|$)", re.IGNORECASE)
DIRECTORY_MENTION = re.compile(r"(?<![\w./~:*-])(?:\./)?((?:[\w-][\w.-]*/)+)(?![\w<{*.-]*[\w<{*])")


def get_skill_directory(evals_file: Path) -> Path:
    """Return the directory of the skill that `evals_file` tests.

    That is the file's directory, or the parent of one named `evals`, `eval` or `tests`.
    """
    directory = evals_file.resolve().parent
    return directory.parent if directory.name.lower() in ("evals", "eval", "tests") else directory


def resolve_input_files(
    entry: JsonObject, prompt: str, evals_file: Path, location: str, context: ReadContext
) -> InputScan:
    """Return the inputs of the eval `entry`. A credential file is given only if `entry` names it.

    A file goes to its `destination`, or else to the path that the eval's `prompt` uses for it. A
    skill's files are skipped, with a note in `context`. Raise `FileNotFoundError` for a missing
    file, and `UserError`, prefixed by `location`, for one that is outside the repository or
    contains `evals_file`.
    """
    sources = list(_iter_sources(entry, evals_file, location, context))
    destinations = _choose_destinations({path for path, _, _ in sources}, prompt)
    scan = InputScan(directories=dict(DEFAULT_LAYOUT.directories))
    for declared_path, source, declared_destination in sources:
        destination = destinations[declared_path]
        if declared_destination:
            destination = _make_relative(declared_destination)
            if not source.is_dir() and (declared_destination.endswith("/") or not destination.name):
                destination /= declared_path.name
        if source.is_dir():
            scan.add_directory(source, str(destination))
        else:
            scan.files[str(destination)] = source
    return scan


def find_missing_directories(prompt: str, inputs: InputScan) -> list[str]:
    """Return the directories that `prompt` names, such as `review/`, if no input is in any.

    The list is empty if there are no `inputs`, or `prompt` names one of them.
    """
    directories = DIRECTORY_MENTION.findall(prompt)
    is_located = any(name.startswith(tuple(directories)) or name in prompt for name in inputs.files)
    return directories if inputs.files and not is_located else []


def _make_relative(path: str) -> PurePosixPath:
    """Return `path` with forward slashes, and without components that leave the workspace."""
    parts = PurePosixPath(path.replace("\\", "/")).parts
    return PurePosixPath(*(part for part in parts if part.strip("/") not in ("", "..", "~")))


def _iter_sources(
    entry: JsonObject, evals_file: Path, location: str, context: ReadContext
) -> Iterator[tuple[PurePosixPath, Path, str]]:
    """Yield the relative declared path, source and `destination` of each input of `entry`.

    Inline content is written to `context.cache_directory`, and a skill's files are skipped with a
    note. `location` prefixes error messages.
    """
    skill_directory = get_skill_directory(evals_file)
    for declaration in _list_file_declarations(entry):
        raw_path = str(get_first_value(declaration, ("path", "name", "filename")))
        declared_path = PurePosixPath(raw_path.replace("\\", "/"))
        relative_path = _make_relative(raw_path)
        destination = str(declaration.get("destination") or "")
        if not relative_path.name:
            raise FileNotFoundError(declared_path)
        if isinstance(content := declaration.get("content"), str):
            source = context.cache_directory / compute_digest(content)
            if not source.exists():
                write_atomic(source, content)
            yield relative_path, source, destination
            continue
        source = _locate_source(declared_path, evals_file, location)
        if _is_skill_content(source, skill_directory, context.skill_names):
            context.notes.append(
                f"{evals_file}: skill files listed by an eval go only to the skill's arm."
            )
        else:
            yield relative_path, source, destination


def _list_file_declarations(entry: JsonObject) -> list[JsonObject]:
    """Return the `files` of `entry` as objects with a path and, for inline files, `content`."""
    value = get_first_value(entry, ("files", "input_files")) or []
    if isinstance(value, dict):
        return [{"path": path, "content": content} for path, content in value.items()]
    items = value if isinstance(value, list) else [value]
    return [item if isinstance(item, dict) else {"path": item} for item in items]


def _locate_source(declared_path: PurePosixPath, evals_file: Path, location: str) -> Path:
    """Resolve `declared_path` against the directories of the skill, the evals and the repository.

    Raise `FileNotFoundError` if it is in none of them, and `UserError`, prefixed by `location`, if
    it is outside the repository or contains `evals_file`.
    """
    skill_directory = get_skill_directory(evals_file)
    evals_directory = evals_file.resolve().parent
    repository_root = _find_repository_root(skill_directory)
    base_directories = (
        skill_directory,
        evals_directory,
        evals_directory / "files",
        evals_directory / "fixtures",
        repository_root,
    )
    candidates = [base / declared_path for base in base_directories]
    # Some paths start above the skill's directory, which may since have been renamed.
    parts = declared_path.parts
    if "evals" in parts:
        candidates.append(skill_directory.joinpath(*parts[parts.index("evals") :]))
    source = next(filter(os.path.exists, candidates), None)
    if source is None or source == skill_directory:
        raise FileNotFoundError(declared_path)
    source = source.resolve()
    if not source.is_relative_to(repository_root):
        raise UserError(
            f'{location}: input file "{declared_path}" is outside {repository_root}. '
            "Copy it into that directory."
        )
    if evals_file.resolve().is_relative_to(source):
        raise UserError(
            f'{location}: input file "{declared_path}" would expose the expectations to the agent. '
            'Remove it from "files".'
        )
    return source


def _find_repository_root(directory: Path) -> Path:
    """Return the root of the git repository that contains `directory`, or else `directory`."""
    ancestors = (directory, *directory.parents)
    return next((ancestor for ancestor in ancestors if (ancestor / ".git").exists()), directory)


def _is_skill_content(source: Path, skill_directory: Path, skill_names: Collection[str]) -> bool:
    """Return whether `source` is a skill's directory, SKILL.md, references or scripts.

    The skill is in `skill_directory`, or in a directory named after one of `skill_names`.
    """
    named_directories = [path for path in (source, *source.parents) if path.name in skill_names]
    return any(
        (directory / "SKILL.md").exists()
        and SKILL_CONTENT_PATH.match(os.path.relpath(source, directory))
        for directory in (skill_directory, *named_directories)
    )


def _choose_destinations(
    declared_paths: Collection[PurePosixPath], prompt: str
) -> dict[PurePosixPath, PurePosixPath]:
    """Map each of `declared_paths` to its path in the workspace.

    A path that `prompt` refers to gets the form used there. Any other loses the parent directory
    that all `declared_paths` share. If two would collide, all keep their declared path.
    """
    parents = [path.parent for path in declared_paths]
    common_parent = PurePosixPath(os.path.commonpath(parents) if parents else "")
    destinations = {
        path: _find_path_in_prompt(path, prompt) or path.relative_to(common_parent)
        for path in declared_paths
    }
    if len(set(destinations.values())) < len(destinations):
        return {path: path for path in declared_paths}
    return destinations


def _find_path_in_prompt(declared_path: PurePosixPath, prompt: str) -> PurePosixPath | None:
    """Return the relative path at which `prompt` expects the file `declared_path`.

    The prompt may mention the file or one of its parent directories. None if it mentions neither.
    """
    for path in (declared_path, *declared_path.parents[:-1]):
        # A word without a slash identifies a file, but is too ambiguous to identify a directory.
        is_file_itself = path == declared_path
        prefix_pattern = r"(?:[\w.-]+/)*"
        for path_pattern in (re.escape(str(path)), prefix_pattern + re.escape(path.name)):
            pattern = rf"(?<![\w./~-])(?:\./)?({path_pattern})(?![\w-]|\.\w|/\.?\w)/?"
            for match in re.finditer(pattern, prompt, re.ASCII):
                if ".." not in match[1] and (is_file_itself or "/" in match[0]):
                    return match[1] / declared_path.relative_to(path)
    return None
