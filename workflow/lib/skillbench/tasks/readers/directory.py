"""Read task directories: each has a `prompt.md`, and optionally `task.yaml`, data and tests."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from skillbench.errors import UserError
from skillbench.files import read_text
from skillbench.records import Settings
from skillbench.skills.answer_keys import is_plugin_eval_case
from skillbench.tasks.inputs import InputScan
from skillbench.tasks.readers.base import ReadContext
from skillbench.tasks.task import DEFAULT_LAYOUT, Task, get_task_id

AnswerName = Annotated[str, Field(pattern=r"^[A-Za-z_]\w*$")]


class TaskSettings(Settings):
    """A task's optional `task.yaml`."""

    title: str = ""
    datasets: tuple[str, ...] = ()
    answers: dict[AnswerName, str] = {}
    """The description of each quantity to be saved in the posterior, by its name."""
    test_seconds: float = Field(600, gt=0)
    """The timeout of `tests/test.sh`, and of `solution/solve.sh`."""
    credential_files: tuple[str, ...] = ()
    """The files that the agent gets although they hold credentials, such as `data/app/.env`."""


class DirectoryReader:
    """Reads one task directory, or a directory of them."""

    def can_read(self, path: Path) -> bool:
        """Return whether `path` or one of its subdirectories has a `prompt.md`."""
        return bool(_list_task_directories(path))

    def read_tasks(self, path: Path, context: ReadContext) -> list[Task]:
        """Return the tasks at `path`. Raise `UserError` if one has no tests, answers or rubric."""
        tasks = [read_task_directory(directory) for directory in _list_task_directories(path)]
        for task in tasks:
            has_rubric = (task.directory / "rubric.yaml").exists()
            if task.grader == "posterior" and not (task.answers or has_rubric):
                raise UserError(
                    f"{task.directory}: no grader applies to this task. Add tests/test.sh, or for "
                    "a Bayesian model, `answers` in task.yaml."
                )
        return tasks


def read_task_directory(directory: Path) -> Task:
    """Return the task in `directory`, whose name becomes the task's id.

    Raise `UserError` if that name, `prompt.md` or `task.yaml` is invalid.
    """
    task_id = get_task_id(directory)
    prompt = read_text(directory / "prompt.md").strip()
    if not prompt:
        raise UserError(
            f"{directory / 'prompt.md'}: the file is empty. Write the task's prompt in it."
        )
    settings_file = directory / "task.yaml"
    settings = (
        TaskSettings.from_yaml_file(settings_file) if settings_file.exists() else TaskSettings()
    )
    scan = InputScan(
        settings.credential_files.__contains__, directories=dict(DEFAULT_LAYOUT.directories)
    )
    scan.add_directory(directory / "data", "data")
    if unknown_names := [name for name in settings.credential_files if name not in scan.files]:
        raise UserError(
            f'{settings_file}: credential_files lists "{unknown_names[0]}", which is not a file of '
            "the task. Give its path from the task's directory, such as data/.env."
        )
    return Task(
        id=task_id,
        directory=directory,
        title=settings.title or task_id,
        prompt=prompt,
        datasets=settings.datasets,
        grader="command" if (directory / "tests/test.sh").is_file() else "posterior",
        answers=settings.answers,
        test_seconds=settings.test_seconds,
        data_files={name.removeprefix("data/"): path for name, path in scan.files.items()},
        layout=scan.layout,
    )


def _list_task_directories(path: Path) -> list[Path]:
    """Return `path` if it has a `prompt.md`, and otherwise its subdirectories that have one."""
    prompt_files = list(path.glob("prompt.md")) or sorted(path.glob("[!._]*/prompt.md"))
    return [file.parent for file in prompt_files if not is_plugin_eval_case(file.parent)]
