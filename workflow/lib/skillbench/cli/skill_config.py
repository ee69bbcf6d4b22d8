"""Find the tasks that come with a skill, and write them into the config of `skillbench init`."""

import json
import math
import os
import re
import shlex
from contextlib import chdir
from pathlib import Path

import yaml

from skillbench.api.meter import RESERVATION_FACTOR
from skillbench.errors import UserError
from skillbench.files import write_atomic
from skillbench.skills.answer_keys import AnswerKeyFilter
from skillbench.skills.discovery import find_skill_directories
from skillbench.stats.adaptive import count_max_task_reps
from skillbench.study.arms import Arm, create_skill_loader, get_skill_names, load_arms
from skillbench.study.config import Config
from skillbench.study.notes import PLACEHOLDER_EVAL, generate_arm_notes, is_about_pymc
from skillbench.study.paths import StudyPaths
from skillbench.study.selection import describe_omitted_tasks, select_tasks
from skillbench.study.task_skills import load_arms_and_tasks
from skillbench.tasks.readers.registry import (
    find_case_directories,
    has_harbor_skills,
    has_trigger_evals,
)
from skillbench.tasks.task import GraderName
from skillbench.text import format_truncated_list, replace_control_characters, truncate_list
from skillbench.workflow.cost_guesses import guess_run_usd

# Where authors keep tasks, relative to a skill's directory or a repository's.
EVALS_PATTERNS = ("evals/evals.json", "evals.json", "evals/*/evals.json", "tests/evals.json")
TEST_PATTERNS = ("tasks/*/tests/test.sh", "evals/*/tests/test.sh", "evals/tasks/*/tests/test.sh")
TRIGGER_PATTERNS = ("*.json", "eval*/*.json", "eval*/*/*.json", "tests/*.json", "*workspace/*.json")
ITERATION_PATTERNS = ("iteration-*/", "*/iteration-*/", "evals/*/iteration-*/")
# Directories of evals outside the skill. "{}" is the name of the skill's directory.
EXTERNAL_EVALS_TEMPLATES = ("../evals/{}", "../../evals/{}", "../{}-workspace/evals")
# As in the published benchmark.
TARGET_RUNS_PER_ARM = 15
MAX_REPS = 5
# Adaptive reps reach 80% power on real pass rates in about this many tasks times reps. With fewer
# tasks than the minimum, too few of them differ.
ADAPTIVE_RUNS_PER_ARM = 60
MIN_ADAPTIVE_TASK_COUNT = 10
# As in skill-creator.
MIN_TRIGGER_REPS = 3
# The share of the budget that is left for the judge, and for runs that cost more than forecast.
SPARE_BUDGET_SHARE = 0.1
MAX_MESSAGE_COUNT = 20
ADAPTIVE_MESSAGE = "adaptive_reps is on, so only the tasks whose first scores differ are repeated."

type TaskEntries = dict[str, list[GraderName]]
"""The grader of each task, by entry of `tasks`."""


def initialize_skill_config(template: str, skill_path: Path, study_directory: Path) -> str:
    """Return the config text `template` with `skill`, `tasks` and `reps` set for `skill_path`.

    `reps` is set only if tasks are found. Create `study_directory`, and print what was found. For a
    skill that has no tasks and is not about PyMC, write a placeholder `evals.json` into
    `study_directory`, unless one exists. For Harbor tasks with skills, `skill` stays unset.
    """
    skill = str(skill_path)
    if not skill_path.is_absolute():
        skill = os.path.relpath(skill_path.resolve(), study_directory.resolve())
    settings: dict[str, object] = {"skill": skill}
    study_directory.mkdir(parents=True, exist_ok=True)
    # The paths that go into the config, and into the messages, are relative to the study.
    with chdir(study_directory):
        if has_harbor_skills(Path(skill)):
            return _replace_settings(template, _create_harbor_settings(skill))
        config = Config.from_mapping(settings, "--skill")
        arms = load_arms(config, create_skill_loader(config, StudyPaths()))
        messages = [f"Found {arms['with_skill'].description}.", *generate_arm_notes(arms)]
        work_entries, trigger_entries = _select_task_entries(Path(skill), arms, messages)
        messages = truncate_list(
            messages, MAX_MESSAGE_COUNT, " notes, which `skillbench plan` lists."
        )
        if trigger_entries:
            messages.append(_describe_trigger_entries(trigger_entries, is_default=not work_entries))
        if entries := work_entries or trigger_entries:
            settings |= _choose_task_settings(entries, messages, is_trigger=not work_entries)
        elif is_about_pymc(arms):
            messages.append("Found no evals. The skill speaks of PyMC, so it gets the PyMC tasks.")
        else:
            if not Path("evals.json").exists():
                placeholder = json.dumps({"evals": [PLACEHOLDER_EVAL]}, indent=2)
                write_atomic(Path("evals.json"), placeholder + "\n")
            settings["tasks"] = ["evals.json"]
            messages.append(
                f"Found no evals. Write your tasks in {study_directory / 'evals.json'}: requests "
                "that the skill should help with, each with what a good answer must do. Until "
                "then it holds a placeholder, which is enough for a rehearsal."
            )
    print(replace_control_characters("\n".join(messages)))
    return _replace_settings(template, settings)


def _describe_trigger_entries(entries: TaskEntries, *, is_default: bool) -> str:
    """Describe the trigger evals in `entries`, with the command for them unless `is_default`."""
    if is_default:
        return (
            "These are trigger evals, which measure whether the skill loads when it should. For "
            "them it is installed, and not appended to the system prompt."
        )
    setting = shlex.quote(f"tasks={next(iter(entries))}")
    paths = format_truncated_list(list(entries), 3)
    task_count = sum(map(len, entries.values()))
    return (
        f"Found {task_count} trigger eval(s), in {paths}. They are a study of their "
        f"own: skillbench run all --config {setting} reps={MIN_TRIGGER_REPS}"
    )


def _choose_task_settings(
    entries: TaskEntries, messages: list[str], *, is_trigger: bool
) -> dict[str, object]:
    """Return the settings that run the tasks of `entries`, or a sample that fits the budget.

    What is chosen is appended to `messages`.
    """
    task_count = sum(map(len, entries.values()))
    messages.append(f"Found {task_count} task(s), in {format_truncated_list(list(entries), 3)}.")
    rep_count = max(_choose_rep_count(task_count), MIN_TRIGGER_REPS if is_trigger else 1)
    settings: dict[str, object] = {"tasks": list(entries), "reps": rep_count}
    defaults = Config()
    available_usd = (1 - SPARE_BUDGET_SHARE) * defaults.budget_usd
    available_usd -= RESERVATION_FACTOR * defaults.run_budget_usd
    usd_per_rep = max(
        sum(
            guess_run_usd(grader, defaults.model, defaults.effort, defaults, has_skills=has_skills)
            for has_skills in ([True] if is_trigger else [False, True])
        )
        for grader in set().union(*entries.values())
    )
    adaptive_settings = _choose_adaptive_settings(task_count)
    if adaptive_settings and set().union(*entries.values()) == {"command"}:
        max_reps = adaptive_settings["reps"]
        max_usd = usd_per_rep * count_max_task_reps(task_count, max_reps)
        if max_usd <= available_usd:
            messages.append(ADAPTIVE_MESSAGE)
            return settings | adaptive_settings
    if (sample_size := int(available_usd / usd_per_rep / rep_count)) < task_count:
        settings["task_sample_size"] = sample_size
        messages.append(
            f"They would cost more than budget_usd, so task_sample_size selects {sample_size} at "
            "random. To measure one skill of several, give its directory to --skill."
        )
    return settings


def _choose_rep_count(task_count: int) -> int:
    """Return the reps that give each arm about `TARGET_RUNS_PER_ARM` runs, up to `MAX_REPS`."""
    return min(MAX_REPS, math.ceil(TARGET_RUNS_PER_ARM / task_count))


def _choose_adaptive_settings(task_count: int) -> dict[str, int]:
    """Return the settings of adaptive reps for `task_count` pass-or-fail tasks, if they pay."""
    if not MIN_ADAPTIVE_TASK_COUNT <= task_count < ADAPTIVE_RUNS_PER_ARM:
        return {}
    rep_count = min(MAX_REPS, math.ceil(ADAPTIVE_RUNS_PER_ARM / task_count))
    return {"adaptive_reps": True, "reps": rep_count}


def _create_harbor_settings(entry: str) -> dict[str, object]:
    """Return the settings that run the Harbor tasks at the path `entry`, and print what it has."""
    tasks, _, omitted, _ = load_arms_and_tasks(Config(tasks=(entry,)), StudyPaths()).selection
    print(f"Found {len(tasks)} Harbor task(s), each with its own skills.")
    for sentence in describe_omitted_tasks(omitted):
        print(replace_control_characters(sentence))
    if adaptive_settings := _choose_adaptive_settings(len(tasks)):
        print(ADAPTIVE_MESSAGE)
    return {"tasks": [entry], "reps": _choose_rep_count(len(tasks)), **adaptive_settings}


def _select_task_entries(
    skill_path: Path, arms: dict[str, Arm], messages: list[str]
) -> tuple[TaskEntries, TaskEntries]:
    """Return the graders of each valid `tasks:` entry found for `skill_path`.

    The second mapping has the trigger evals, and the first all others. An entry that repeats a task
    id is skipped. `arms` supplies the skills' names. Errors and notes are appended to `messages`.
    """
    work_entries: TaskEntries = {}
    trigger_entries: TaskEntries = {}
    task_ids: set[str] = set()
    known_prompts: set[str] = set()
    for entry, is_required in _find_task_entries(skill_path).items():
        try:
            tasks, notes, omitted, _ = select_tasks(
                Config(tasks=(entry,)), StudyPaths(), get_skill_names(arms)
            )
        except UserError as error:
            if is_required:
                messages.append(
                    f"Left out {entry}: {str(error).removeprefix(entry).lstrip(':,/ ')}"
                )
            continue
        is_trigger = any(task.grader == "triggers" for task in tasks.values())
        # A workspace repeats the evals that were run in it.
        prompts = {task.prompt for task in tasks.values()}
        is_repeated = not (is_required or is_trigger or known_prompts.isdisjoint(prompts))
        if task_ids.isdisjoint(tasks) and not is_repeated:
            (trigger_entries if is_trigger else work_entries)[entry] = [
                task.grader for task in tasks.values()
            ]
            task_ids |= tasks.keys()
            known_prompts |= set() if is_trigger else prompts
            messages += [*notes, *describe_omitted_tasks(omitted)]
    return work_entries, trigger_entries


def _find_task_entries(skill_path: Path) -> dict[str, bool]:
    """Return the paths that may have tasks for `skill_path`, and whether each is sure to.

    Search the skill or repository, its nested skills, `tasks/` in the working directory,
    `EXTERNAL_EVALS_TEMPLATES`, and last skill-creator's workspaces.
    """
    base = skill_path if skill_path.is_dir() else skill_path.parent
    root = base.resolve()
    directories = [base]
    if skill_path.is_dir():
        skill_directories = find_skill_directories(root, AnswerKeyFilter(root, ()))
        directories += [base / directory.relative_to(root) for directory in skill_directories]
    directories += [nested for directory in directories for nested in directory.glob("skills/*")]
    certain_paths: list[Path] = []
    possible_paths: list[Path] = []
    for directory in dict.fromkeys(directories):
        for pattern in EVALS_PATTERNS:
            certain_paths += sorted(directory.glob(pattern))
        for pattern in TEST_PATTERNS:
            certain_paths += [test.parents[2] for test in directory.glob(pattern)]
        certain_paths += find_case_directories(directory)
        for pattern in TRIGGER_PATTERNS:
            possible_paths += filter(has_trigger_evals, sorted(directory.glob(pattern)))
        for pattern in ITERATION_PATTERNS:
            possible_paths += [iteration.parent for iteration in sorted(directory.glob(pattern))]
    certain_paths += [test.parents[2] for test in Path().glob(TEST_PATTERNS[0])]
    for template in EXTERNAL_EVALS_TEMPLATES:
        certain_paths += filter(Path.exists, [base / template.format(root.name) / "evals.json"])
    possible_paths += filter(Path.exists, [base / f"../{root.name}-workspace"])
    certain_entries = dict.fromkeys(map(str, certain_paths), True)
    return certain_entries | {str(path): path in certain_paths for path in possible_paths}


def _replace_settings(config_text: str, settings: dict[str, object]) -> str:
    """Return `config_text` with each top-level key of `settings` replaced, keeping comments.

    Raise ValueError if `config_text` lacks one of the keys.
    """
    for key, value in settings.items():
        entry = yaml.safe_dump({key: value}, allow_unicode=True, width=math.inf)
        before, after = re.split(rf"(?m)^{key}:.*\n(?:  .*\n)*", config_text, maxsplit=1)
        config_text = before + entry + after
    return config_text
