"""Build the prompt that the agent receives. Any change to its text changes run keys."""

import re
from collections.abc import Collection

from skillbench.files import read_text
from skillbench.paths import SHIPPED_DIRECTORY
from skillbench.study.config import Config
from skillbench.study.paths import StudyPaths
from skillbench.tasks.task import Task, TaskEnvironment

MAX_LISTED_FILE_COUNT = 20


def build_prompt(
    task: Task,
    config: Config,
    paths: StudyPaths,
    package_list: str,
    input_paths: Collection[str],
    *,
    has_user: bool = False,
) -> str:
    """Return the preamble, followed by the prompt of `task` and its list of required answers.

    The study's preamble overrides the shipped one. Its placeholders are replaced with the phrase
    `package_list`, the workspace paths `input_paths`, the time and CPU limits in `config`, and a
    sentence on whether the run `has_user`. A prompt that is complete gets no shipped preamble, and
    that of a trigger eval none at all.
    """
    if task.grader == "triggers" or (task.is_prompt_complete and not paths.preamble_file.exists()):
        return task.prompt
    declared = task.environment or TaskEnvironment()
    cpu_count = declared.cpus or config.cpus
    preamble_name = "posterior" if task.grader == "posterior" else "general"
    shipped_file = SHIPPED_DIRECTORY / f"data/preambles/{preamble_name}.md"
    # Not `truncate_list`, whose wording may change without changing run keys.
    file_list = [f"`{name}`" for name in sorted(input_paths)[:MAX_LISTED_FILE_COUNT]]
    if omitted_count := len(input_paths) - len(file_list):
        file_list.append(f"and {omitted_count} more files")
    substitutions = {
        "minutes": f"{(declared.timeout_seconds or config.timeout_seconds) / 60:.3g}",
        "cpus": "one CPU core" if cpu_count == 1 else f"{cpu_count} CPU cores",
        "packages": package_list,
        "replies": f"{'The user' if has_user else 'Nobody'} will reply to a question.",
        "files": ", ".join(file_list) or "no files yet",
    }
    # Not str.format, since any other braces are the user's text.
    preamble = re.sub(
        r"\{(\w+)\}",
        lambda match: substitutions.get(match[1], match[0]),
        read_text(paths.preamble_file if paths.preamble_file.exists() else shipped_file),
    )
    return f"{preamble.strip()}\n\n{task.prompt}{_format_required_answers(task)}".lstrip()


def _format_required_answers(task: Task) -> str:
    """Return the paragraph that lists the posterior variables to save, or "" if there are none."""
    if not task.answers:
        return ""
    lines = "".join(
        f"\n- `{name}`: {description.strip()}" for name, description in task.answers.items()
    )
    return (
        "\n\nSave draws of each of these in the posterior group, under exactly this name. They may "
        f"be computed after sampling.\n{lines}"
    )
