"""`skillbench tasks`: list and validate the tasks, or show one."""

import argparse
from collections.abc import Sequence

from skillbench.cli.options import add_config_option, print_table
from skillbench.errors import UserError, format_suggestion
from skillbench.graders.registry import create_grader
from skillbench.study.config import load_config
from skillbench.study.paths import StudyPaths
from skillbench.study.selection import describe_omitted_tasks
from skillbench.study.task_skills import load_arms_and_tasks
from skillbench.tasks.catalog import TASKS_SUBDIRECTORY, find_task_directories, load_task
from skillbench.tasks.expectations import Expectation
from skillbench.tasks.task import Task
from skillbench.text import format_single_line, replace_control_characters
from skillbench.workflow.overrides import parse_overrides

EXPECTATION_HEADINGS = {
    None: "Expectations",
    "asked": "Expectations that the prompt asks for",
    "convention": "Expectations that are the skill's conventions",
    "skill_use": "Reported apart, as they need the skill",
    "unavailable": "Not scored, as they cannot be done or seen here",
}
UNSCORED_EXPLANATION = (
    "An expectation is not scored if only an arm with the skill could meet it, or no arm could. To "
    "score one, set its `kind` to asked or convention in review.yaml."
)


def main(arguments: Sequence[str], prog: str) -> int:
    """Print a table of the selected and the available tasks, or the details of one."""
    parser = argparse.ArgumentParser(
        prog, description="List and check this study's tasks, and those that it could name by id."
    )
    parser.add_argument("task", nargs="?", help="show this task's prompt and what it is graded on")
    add_config_option(parser)
    options = parser.parse_args(arguments)
    paths = StudyPaths()
    config = load_config(paths, parse_overrides(options.config))
    selected, notes, omitted, _ = load_arms_and_tasks(config, paths).selection
    task_ids = list(dict.fromkeys([*selected, *find_task_directories(paths.root)]))

    def get_task(task_id: str) -> Task:
        return selected.get(task_id) or load_task(task_id, paths.root)

    if options.task:
        if options.task in omitted:
            raise UserError(f"{options.task} is left out: {omitted[options.task]}.")
        if options.task not in task_ids:
            suggestion = format_suggestion(options.task, task_ids)
            raise UserError(f'unknown task "{options.task}". {suggestion}')
        print(replace_control_characters(_format_task_details(get_task(options.task))))
        return 0
    # The shipped tasks are of no use to a study that is not about PyMC.
    if not any(task.grader == "posterior" for task in selected.values()):
        study_tasks = paths.root / TASKS_SUBDIRECTORY
        task_ids = [name for name in task_ids if name in selected or (study_tasks / name).is_dir()]
    rows = []
    for task in map(get_task, task_ids):
        is_selected = task.id in selected
        has_judge = config.judge_model is not None
        create_grader(task).validate_task(has_judge=has_judge or not is_selected)
        rows.append([task.id, "yes" if is_selected else "no", task.grader, task.title])
    print_table(["task", "selected", "grader", "title"], rows)
    for note in [*notes, *describe_omitted_tasks(omitted)]:
        print(replace_control_characters(note))
    return 0


def _describe_expectation(expectation: Expectation) -> str:
    """Return the text of `expectation`, with the review's reason below it if it is not scored."""
    if expectation.is_scored or not expectation.reason:
        return expectation.text
    return f"{expectation.text}\n    Why: {format_single_line(expectation.reason)}"


def _format_task_details(task: Task) -> str:
    """Return the title, directory, prompt, input files and grading criteria of `task`."""
    sections = {
        "Files": [*task.list_inputs({}), *task.layout.links],
        "Withheld, as they hold credentials": task.layout.withheld,
        "Image": [str(task.image.context)] if task.image else [],
        "Skills": [str(task.skills_directory)] if task.skills_directory else [],
        "Answers": [f"{name}: {meaning.strip()}" for name, meaning in task.answers.items()],
        "Tests": [str(task.test_script)] if task.grader == "command" else [],
        "Expected output": task.expected_output.splitlines(),
        **{
            heading: [
                _describe_expectation(item) for item in task.expectations if item.kind == kind
            ]
            for kind, heading in EXPECTATION_HEADINGS.items()
        },
        "Notes for the simulated user": task.user_notes.splitlines(),
        "Should load the skill": ["yes" if task.should_trigger else "no"]
        if task.grader == "triggers"
        else [],
    }
    blocks = ["\n  ".join([f"{heading}:", *lines]) for heading, lines in sections.items() if lines]
    if not all(item.is_scored for item in task.expectations):
        blocks.append(UNSCORED_EXPLANATION)
    return "\n\n".join([f"{task.title}\n{task.directory}", task.prompt, *blocks])
