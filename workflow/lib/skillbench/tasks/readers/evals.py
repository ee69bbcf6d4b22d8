"""Read skill-creator's `evals.json` and `eval_metadata.json`, and common variants, as tasks."""

import os
from dataclasses import replace
from pathlib import Path

from skillbench.errors import UserError
from skillbench.tasks.readers.base import ReadContext
from skillbench.tasks.readers.evals_fields import (
    EXPECTATION_KEYS,
    EXPECTED_OUTPUT_KEYS,
    NAME_KEYS,
    get_first_value,
    parse_expectations,
    parse_text,
    reject_misspelled_keys,
)
from skillbench.tasks.readers.evals_file import EvalEntry, EvalsFile
from skillbench.tasks.readers.evals_inputs import (
    find_missing_directories,
    get_skill_directory,
    resolve_input_files,
)
from skillbench.tasks.task import Task, get_natural_sort_key
from skillbench.text import slugify

METADATA_FILE = "eval_metadata.json"
# From an eval's directory, an iteration's, and a workspace.
METADATA_PATTERNS = (METADATA_FILE, f"*/{METADATA_FILE}", f"*iteration-*/*/{METADATA_FILE}")
# Some authors keep a copy for each arm, inside the eval's directory.
ARM_DIRECTORY_NAME = "with_skill"
METADATA_INPUTS_SUBDIRECTORY = "inputs"
NO_EXPECTATION_REASON = "it has no expectations and no expected output"


class EvalsReader:
    """Reads an evals file, or a directory that has `evals.json` or `evals/evals.json`."""

    def can_read(self, path: Path) -> bool:
        """Return whether `path` is a directory with an evals file, or a file of no other format."""
        return not _find_evals_file(path).is_dir() and path.name not in ("case.yaml", "prompt.md")

    def read_tasks(self, path: Path, context: ReadContext) -> list[Task]:
        """Return one task for each eval at `path` that has expectations and all its input files."""
        return read_evals(_find_evals_file(path), context)


class MetadataReader:
    """Reads the `eval_metadata.json` files of a skill-creator workspace, or of a part of one."""

    def can_read(self, path: Path) -> bool:
        """Return whether `path` is such a file, or a directory with some and no `evals.json`."""
        return _find_evals_file(path) == path and bool(_list_metadata_files(path))

    def read_tasks(self, path: Path, context: ReadContext) -> list[Task]:
        """Return a task for each eval at `path`, from the last iteration that has expectations."""
        entries: dict[str, EvalEntry] = {}
        for metadata_file in _list_metadata_files(path):
            evals_file = EvalsFile.from_path(metadata_file)
            directory = Path(os.path.abspath(metadata_file.parent))  # noqa: PTH100
            if directory.name == ARM_DIRECTORY_NAME:
                directory = directory.parent
            for entry in evals_file.iterate_entries("eval", replace(context, aliases={})):
                # Ids restart in each iteration, so the name identifies an eval.
                name = str(get_first_value(entry.fields, NAME_KEYS) or directory.name)
                task_id = f"{_get_workspace_prefix(directory)}-{slugify(name) or entry.task_id}"
                fields = entry.fields
                if (directory / METADATA_INPUTS_SUBDIRECTORY).is_dir():
                    fields = {"files": [METADATA_INPUTS_SUBDIRECTORY]} | fields
                if task_id not in entries or get_first_value(fields, EXPECTATION_KEYS):
                    entries[task_id] = replace(entry, task_id=task_id, fields=fields)
                    eval_id = str(fields.get("eval_id", name))
                    context.aliases[task_id] = (eval_id, name, directory.name)
        return _create_tasks(path, list(entries.values()), (), context)


def read_evals(path: Path, context: ReadContext) -> list[Task]:
    """Return one task, with a unique id, for each eval in the file `path`.

    An eval that has no expectations or lacks an input file is omitted, with its reason in
    `context`. Raise `UserError` if an eval is invalid, or if all are omitted.
    """
    evals_file = EvalsFile.from_path(path)
    entries = list(evals_file.iterate_entries(evals_file.id_prefix, context))
    return _create_tasks(path, entries, evals_file.list_skill_names(), context)


def _create_tasks(
    path: Path, entries: list[EvalEntry], skill_names: tuple[str, ...], context: ReadContext
) -> list[Task]:
    """Return the tasks of the usable `entries`, which are from `path` and test `skill_names`."""
    tasks = []
    error_message = ""
    for entry in entries:
        reject_misspelled_keys(entry.fields, entry.location)
        try:
            task = _create_task(entry, skill_names, context)
        except FileNotFoundError as error:
            cause = f'input file "{error}" does not exist'
            context.omitted[entry.task_id] = f"its {cause}"
            error_message = error_message or (
                f"{entry.location}: {cause}. Specify its path relative to "
                f"{get_skill_directory(entry.path)}."
            )
            continue
        if task:
            tasks.append(task)
        else:
            context.omitted[entry.task_id] = NO_EXPECTATION_REASON
    if not tasks:
        raise UserError(
            error_message
            or f'{path}: no eval has "expectations", "assertions" or "expected_output".'
        )
    return tasks


def _create_task(
    entry: EvalEntry, skill_names: tuple[str, ...], context: ReadContext
) -> Task | None:
    """Return the task of `entry`, or None if it expects nothing.

    Raise `FileNotFoundError` if an input file is missing.
    """
    fields = entry.fields
    expectations = parse_expectations([fields.get(key) for key in EXPECTATION_KEYS])
    expected_output = parse_text(get_first_value(fields, EXPECTED_OUTPUT_KEYS))
    if not expectations and not expected_output:
        return None
    prompt = entry.get_prompt()
    inputs = resolve_input_files(fields, prompt, entry.path, entry.location, context)
    if directories := find_missing_directories(prompt, inputs):
        context.notes.append(
            f"{entry.task_id}: its prompt names {directories[0]}, but none of its files is there. "
            'If they belong there, give each a "destination".'
        )
    return Task(
        id=entry.task_id,
        directory=entry.path.parent,
        title=entry.get_title(),
        prompt=prompt,
        datasets=(),
        grader="expectations",
        expectations=tuple({item.text: item for item in expectations}.values()),
        expected_output=expected_output,
        skill_names=skill_names,
        user_notes=parse_text(fields.get("user")),
        has_user=True,
        files=inputs.files,
        layout=inputs.layout,
    )


def _find_evals_file(path: Path) -> Path:
    """Return the evals file in the directory `path`, or else `path` itself."""
    return next(filter(os.path.exists, (path / "evals.json", path / "evals/evals.json")), path)


def _list_metadata_files(path: Path) -> list[Path]:
    """Return the `eval_metadata.json` files at or under `path`, earliest iteration first."""
    if path.name == METADATA_FILE:
        return [path]
    arm_patterns = (
        pattern.replace(METADATA_FILE, f"{ARM_DIRECTORY_NAME}/{METADATA_FILE}")
        for pattern in METADATA_PATTERNS
    )
    files = {
        file
        for pattern in (*METADATA_PATTERNS, *arm_patterns)
        for file in path.glob(pattern)
        if file.parent.name != "without_skill"
    }
    return sorted(files, key=lambda file: get_natural_sort_key(str(file)))


def _get_workspace_prefix(eval_directory: Path) -> str:
    """Return the slug of the nearest parent of `eval_directory` that names a skill, or "eval"."""
    for parent in eval_directory.parents:
        name = slugify(parent.name).removesuffix("workspace").strip("-")
        if name and name != "evals" and "iteration-" not in name:
            return name
    return "eval"
