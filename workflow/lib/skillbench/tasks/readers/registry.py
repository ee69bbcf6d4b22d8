"""Select the reader for a path in `tasks:`."""

from pathlib import Path

from skillbench.errors import UserError
from skillbench.skills.answer_keys import find_eval_directory
from skillbench.tasks.readers.base import ReadContext, TaskReader
from skillbench.tasks.readers.directory import DirectoryReader
from skillbench.tasks.readers.evals import EvalsReader, MetadataReader
from skillbench.tasks.readers.harbor import HarborReader, list_harbor_directories
from skillbench.tasks.readers.plugin_eval import PluginEvalReader
from skillbench.tasks.readers.triggers import TriggersReader
from skillbench.tasks.task import SKILLS_SUBDIRECTORY, Task

# The formats in one group can be mixed in a directory.
READERS: tuple[tuple[TaskReader, ...], ...] = (
    (DirectoryReader(), HarborReader()),
    (MetadataReader(),),
    (TriggersReader(),),
    (EvalsReader(), PluginEvalReader()),
)


def read_tasks(path: Path, context: ReadContext) -> list[Task]:
    """Return the tasks at `path`, read by the first group of `READERS` that recognizes it.

    Raise `UserError` if none does.
    """
    for group in READERS:
        if readers := [reader for reader in group if reader.can_read(path)]:
            return [task for reader in readers for task in reader.read_tasks(path, context)]
    raise UserError(
        f"{path}: contains no prompt.md, instruction.md, task.md or case.yaml, no subdirectory "
        "with one, and no evals.json or eval_metadata.json."
    )


def has_harbor_skills(path: Path) -> bool:
    """Return whether `path` is a Harbor task with skills of its own, or a set that has one."""
    return any(
        (directory / "environment" / SKILLS_SUBDIRECTORY).is_dir()
        for directory in list_harbor_directories(path)
    )


def has_trigger_evals(path: Path) -> bool:
    """Return whether `path` is a file of trigger evals."""
    return TriggersReader().can_read(path)


def find_case_directories(plugin_directory: Path) -> list[Path]:
    """Return the directories in `plugin_directory` that hold cases of `claude plugin eval`."""
    candidates = [find_eval_directory(plugin_directory), *sorted(plugin_directory.glob("*eval*/"))]
    return [path for path in dict.fromkeys(candidates) if PluginEvalReader().can_read(path)]
