"""Load the tasks that the `tasks` setting selects: by id, by directory or from `evals.json`."""

import os
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple

from skillbench.errors import UserError, format_suggestion
from skillbench.files import compute_digest
from skillbench.paths import SHIPPED_DIRECTORY
from skillbench.study.config import Config, split_task_entry
from skillbench.study.paths import StudyPaths
from skillbench.study.review import (
    apply_review,
    get_current_review,
    get_omission_reason,
    load_reviews,
)
from skillbench.tasks.catalog import TASKS_SUBDIRECTORY, find_task_directories, load_task
from skillbench.tasks.readers.base import EXCLUDED_REASON, ReadContext
from skillbench.tasks.readers.registry import read_tasks
from skillbench.tasks.task import Task, get_natural_sort_key
from skillbench.text import truncate_list

DEFAULT_TASK_COUNT = 5
MAX_LISTED_REASON_COUNT = 20


class TaskSelection(NamedTuple):
    """The tasks of a study, and those that its `tasks` setting names but that are not run."""

    tasks: dict[str, Task]
    notes: list[str]
    omitted: dict[str, str]
    """The reason for each task that is unsupported or excluded, by id."""
    unsampled_count: int = 0
    """The number of usable tasks that `task_sample_size` leaves out."""


def select_tasks(config: Config, paths: StudyPaths, skill_names: frozenset[str]) -> TaskSelection:
    """Return the tasks that `config` selects, by id in natural order, with the review applied.

    `skill_names` are those of the study's skills, whose files are no task's inputs. Raise
    `UserError` for a duplicate task id, or if no task remains.
    """
    entries = _list_default_task_ids() if config.tasks is None else config.tasks
    if not entries:
        raise UserError("tasks: the list is empty. `skillbench tasks` lists the available tasks.")
    tasks: dict[str, Task] = {}
    context = ReadContext(
        config.cache_dir / "inputs",
        skill_names,
        excluded_ids=config.exclude_tasks or (),
        sandbox_name=config.sandbox,
    )
    notes = context.notes
    omitted = context.omitted
    for task in (task for entry in entries for task in _read_entry(entry, paths.root, context)):
        if task.id in context.excluded_ids:
            omitted[task.id] = EXCLUDED_REASON
            continue
        if duplicate := tasks.get(task.id):
            locations = ""
            if duplicate.directory != task.directory:
                locations = f" ({duplicate.directory} and {task.directory})"
            raise UserError(f'tasks: "{task.id}" is listed twice{locations}.')
        tasks[task.id] = task
    for task_id in context.excluded_ids:
        if task_id not in omitted:
            notes.append(f'exclude_tasks lists "{task_id}", which `tasks` does not select.')
    require_tasks(tasks, omitted)
    tasks = _apply_reviews(tasks, paths.review_file, omitted)
    # Ordered by a hash, so that a larger sample contains a smaller one, and reuses its runs.
    shuffled_ids = sorted(tasks, key=lambda task_id: compute_digest(config.seed, task_id))
    task_ids = sorted(shuffled_ids[: config.task_sample_size], key=get_natural_sort_key)
    return TaskSelection(
        {task_id: tasks[task_id] for task_id in task_ids},
        list(dict.fromkeys(notes)),
        omitted,
        len(tasks) - len(task_ids),
    )


def _apply_reviews(
    tasks: dict[str, Task], review_file: Path, omitted: dict[str, str]
) -> dict[str, Task]:
    """Return `tasks` as `review_file` classifies them, moving those it leaves out to `omitted`.

    Raise `UserError` if none remains.
    """
    evals = [task for task in tasks.values() if task.grader == "expectations"]
    reviews = load_reviews(review_file) if evals else {}
    remaining_tasks = dict(tasks)
    for task in evals:
        review = get_current_review(task, reviews)
        remaining_tasks[task.id] = task = apply_review(task, review)
        if reason := get_omission_reason(task, review):
            omitted[task.id] = reason
            del remaining_tasks[task.id]
    remedy = f"If the review is wrong, edit {review_file}." if reviews else ""
    require_tasks(remaining_tasks, omitted, remedy)
    return remaining_tasks


def describe_omitted_tasks(omitted: Mapping[str, str]) -> list[str]:
    """Return a sentence for each reason in `omitted`, which names the tasks that it applies to."""
    ids_by_reason = defaultdict(list)
    for task_id, reason in omitted.items():
        ids_by_reason[reason].append(task_id)
    return [
        f"Left out {', '.join(task_ids)}: {reason}." for reason, task_ids in ids_by_reason.items()
    ]


def require_tasks(tasks: Mapping[str, Task], omitted: Mapping[str, str], remedy: str = "") -> None:
    """Raise `UserError` with the reasons in `omitted` and `remedy`, if that left no `tasks`."""
    if not tasks:
        reasons = truncate_list(describe_omitted_tasks(omitted), MAX_LISTED_REASON_COUNT, ".")
        raise UserError(" ".join(["tasks: none can be run.", *reasons, remedy]).strip())


def _list_default_task_ids() -> tuple[str, ...]:
    """Return the ids of the first `DEFAULT_TASK_COUNT` shipped tasks, in natural order."""
    prompt_files = (SHIPPED_DIRECTORY / TASKS_SUBDIRECTORY).glob("T[0-9]*/prompt.md")
    task_ids = sorted((file.parent.name for file in prompt_files), key=get_natural_sort_key)
    return tuple(task_ids[:DEFAULT_TASK_COUNT])


def _read_entry(entry: str, study_root: Path, context: ReadContext) -> list[Task]:
    """Return the tasks that one entry of `tasks:` selects: "all", an id, a path or `PATH#EVAL`."""
    task_ids = find_task_directories(study_root)
    if entry == "all":
        return [load_task(task_id, study_root) for task_id in task_ids]
    if entry in task_ids:
        return [load_task(entry, study_root)]
    path, selector = split_task_entry(entry, study_root)
    if selector:
        return _read_selected_eval(path, selector, context)
    if os.path.exists(path) or "/" in entry or path.suffix:  # noqa: PTH110
        return read_tasks(path, context)
    directory_names = [directory.name for directory in study_root.glob("*/")]
    if matches := get_close_matches(entry, directory_names, n=1):
        raise UserError(
            f'tasks: there is no task or directory "{entry}". Did you mean "{matches[0]}"?'
        )
    return [load_task(entry, study_root)]


def _read_selected_eval(path: Path, selector: str, context: ReadContext) -> list[Task]:
    """Return the eval at `path` whose id or name is `selector`. Raise `UserError` if none is.

    Only its own notes and omission are added to `context`.
    """
    file_context = replace(context, notes=[], omitted={}, aliases={})
    tasks = {task.id: task for task in read_tasks(path, file_context)}
    labels_by_id = {
        task_id: (*file_context.aliases.get(task_id, ()), task_id)
        for task_id in (*tasks, *file_context.omitted)
    }
    task_ids = [
        task_id
        for task_id, labels in labels_by_id.items()
        if selector.casefold() in map(str.casefold, labels)
    ]
    if not task_ids:
        suggestion = format_suggestion(selector, (labels[0] for labels in labels_by_id.values()))
        raise UserError(f'tasks: {path} has no eval "{selector}". {suggestion}')
    other_prefixes = tuple(f"{task_id}:" for task_id in labels_by_id if task_id not in task_ids)
    context.notes.extend(note for note in file_context.notes if not note.startswith(other_prefixes))
    context.omitted.update(item for item in file_context.omitted.items() if item[0] in task_ids)
    return [tasks[task_id] for task_id in task_ids if task_id in tasks]
