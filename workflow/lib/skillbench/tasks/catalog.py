"""The tasks that can be selected by id: those that ship, and those in a study's `data/tasks`."""

from pathlib import Path

from skillbench.errors import UserError, format_suggestion
from skillbench.paths import SHIPPED_DIRECTORY
from skillbench.tasks.readers.directory import read_task_directory
from skillbench.tasks.task import Task, get_natural_sort_key

TASKS_SUBDIRECTORY = Path("data/tasks")


def find_task_directories(study_root: Path) -> dict[str, Path]:
    """Return each task's directory by id, in natural order. Study tasks override shipped ones."""
    directories = {
        directory.name: directory
        for root in (SHIPPED_DIRECTORY, study_root)
        for directory in (root / TASKS_SUBDIRECTORY).glob("[!._]*")
        if directory.is_dir()
    }
    return {name: directories[name] for name in sorted(directories, key=get_natural_sort_key)}


def load_task(task_id: str, study_root: Path = SHIPPED_DIRECTORY) -> Task:
    """Return the task `task_id` of the study at `study_root`, or the shipped one of that id.

    Raise `UserError` if neither exists.
    """
    directories = find_task_directories(study_root)
    if task_id not in directories:
        raise UserError(
            f'unknown task "{task_id}". {format_suggestion(task_id, directories)} '
            f"Put custom tasks in {TASKS_SUBDIRECTORY}/."
        )
    return read_task_directory(directories[task_id])
