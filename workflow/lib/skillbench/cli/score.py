"""`skillbench score`: score any directory as a run of a task."""

import argparse
import json
import os
import stat
import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from skillbench.errors import UserError
from skillbench.files import compute_file_digest
from skillbench.graders.base import Grader, GradingEnvironment, Submission
from skillbench.graders.records import QUALITY, Answer, Score
from skillbench.graders.registry import create_grader
from skillbench.ignored_files import CACHE_DIRECTORY_NAMES
from skillbench.records import read_yaml
from skillbench.sandbox.python import PythonEnvironment
from skillbench.sandbox.registry import SANDBOXES, select_available_sandbox
from skillbench.sandbox.scratch import open_scratch_directory
from skillbench.sandbox.snapshot import MAX_FILES, restore_snapshot, save_snapshot
from skillbench.study.paths import StudyPaths
from skillbench.tasks.catalog import load_task
from skillbench.tasks.dataset_lookup import DatasetLocator
from skillbench.tasks.inputs import InputLayout, create_base_workspace
from skillbench.tasks.task import Task
from skillbench.text import format_single_line

SOUNDNESS_LABELS = {True: "Sound", False: "Not sound", None: "Not verified"}


def main(arguments: Sequence[str], prog: str) -> int:
    """Measure and grade one directory without the judge, and print its score."""
    parser = argparse.ArgumentParser(
        prog=prog,
        description="Score a directory as a run of a task, without the judge. For a PyMC task it "
        "holds model.py and results.nc. It never spends money and never changes the directory.",
    )
    parser.add_argument("directory", type=Path, metavar="DIRECTORY")
    parser.add_argument("--task", required=True, metavar="ID", help="see `skillbench tasks`")
    parser.add_argument(
        "--data-dir",
        type=Path,
        metavar="DIR",
        help="holds the published files of data that skillbench does not ship",
    )
    parser.add_argument(
        "--sandbox",
        choices=list(SANDBOXES),
        help="none runs submitted code unconfined: use it only in a container of your own",
    )
    parser.add_argument("--json", action="store_true", help="print the score as JSON")
    options = parser.parse_args(arguments)
    paths = StudyPaths()
    task = load_task(options.task, paths.root)
    grader = create_grader(task)
    grader.validate_task(has_judge=False)
    directory: Path = options.directory
    if not directory.is_dir():
        raise UserError(f"{directory}: not a directory. Give the one that holds the submission.")
    sandbox_name = options.sandbox or _read_setting(paths, "sandbox")
    environment = create_grading_environment(paths, sandbox_name)
    data_directory = options.data_dir
    if data_directory is None and (setting := _read_setting(paths, "data_dir")):
        data_directory = Path(os.path.expanduser(setting))  # noqa: PTH111
    locator = DatasetLocator(paths.datasets_directory, data_directory)
    with open_scratch_directory() as scratch:
        inputs = task.list_inputs(find_dataset_files(task, directory, locator, scratch))
        if task.grader == "posterior":
            submission = read_submission(directory, inputs)
        else:
            submission = _snapshot_submission(directory, task, inputs, scratch)
            # The controls are not stored, since this command writes nothing.
            environment = replace(environment, references_directory=scratch / "controls")
        try:
            measurement = grader.measure(submission, inputs, environment)
        except UserError as error:
            raise UserError(f"{task.id}: {error}") from None
        score = grader.grade(submission, measurement.values, ())
    print(_format_json(score, grader) if options.json else _format_text(score, grader))
    return 0


def read_submission(directory: Path, excluded_names: Collection[str]) -> Submission:
    """Return the regular files under `directory`, except `excluded_names`, as a submission.

    `excluded_names` are POSIX paths relative to `directory`. Symbolic links, hidden directories,
    caches and virtual environments are skipped. Raise `UserError` for more than `MAX_FILES` files.
    """
    names: list[str] = []
    for parent, subdirectory_names, file_names in directory.walk():
        subdirectory_names[:] = [
            name
            for name in sorted(subdirectory_names)
            if not name.startswith(".")
            and name not in CACHE_DIRECTORY_NAMES
            and not (parent / name / "pyvenv.cfg").exists()
        ]
        files = filter(_is_regular_file, (parent / name for name in sorted(file_names)))
        names += [path.relative_to(directory).as_posix() for path in files]
        if len(names) > MAX_FILES:
            raise UserError(
                f"{directory}: has over {MAX_FILES:,} files. Give the directory of one run."
            )
    executable = [name for name in names if (directory / name).stat().st_mode & stat.S_IXUSR]
    included_names = [name for name in names if name not in excluded_names]
    return Submission(directory, included_names, executable=executable)


def _snapshot_submission(
    directory: Path, task: Task, inputs: Mapping[str, Path], scratch: Path
) -> Submission:
    """Return the exact state of `directory`, with those `inputs` of `task` that it lacks.

    The submission's snapshot is stored under `scratch`.
    """
    workspace, snapshot_directory = scratch / "workspace", scratch / "snapshot"
    workspace.mkdir()
    changes = save_snapshot(directory.resolve(), snapshot_directory, {}, is_listed=lambda _: False)
    restore_snapshot(snapshot_directory, {}, workspace)

    def select_missing[T](entries: Mapping[str, T]) -> dict[str, T]:
        """Return the `entries` that the workspace lacks, except under one of its links or files."""
        return {
            name: value
            for name, value in entries.items()
            if not os.path.lexists(workspace / name)
            and all(
                (workspace / parent).is_dir(follow_symlinks=False)
                or not os.path.lexists(workspace / parent)
                for parent in Path(name).parents
            )
        }

    layout = InputLayout(
        directories=select_missing(task.layout.directories), links=select_missing(task.layout.links)
    )
    create_base_workspace(select_missing(inputs), layout, workspace)
    save_snapshot(workspace, snapshot_directory, {}, is_listed=lambda _: False)
    return Submission(
        directory, [], not_collected=changes.not_collected, snapshot_directory=snapshot_directory
    )


def create_grading_environment(paths: StudyPaths, sandbox_name: str | None) -> GradingEnvironment:
    """Return an environment that grades with this interpreter, in bubblewrap by default.

    If the sandbox is unavailable, print a warning and return one whose `can_execute` is false.
    Raise `UserError` for an unknown `sandbox_name`.
    """
    sandbox, unavailable_reason = select_available_sandbox(sandbox_name or "bubblewrap")
    if unavailable_reason:
        print(
            f"skillbench: not running submitted code, since {unavailable_reason}. "
            "Inside a container of your own, pass --sandbox none.",
            file=sys.stderr,
        )
    return GradingEnvironment(
        python=PythonEnvironment.from_current_interpreter(),
        sandbox=sandbox,
        can_execute=not unavailable_reason,
        references_directory=paths.results_directory / "references",
        hidden_paths=[paths.results_directory.absolute()],
    )


def find_dataset_files(
    task: Task, submission_directory: Path, locator: DatasetLocator, scratch: Path
) -> dict[str, Path]:
    """Return the file of each of the task's datasets, by file name.

    It is the simulated file if `submission_directory` has an identical copy in `data/`, and
    otherwise the published file, fetched into `scratch` if necessary. If that is unavailable, print
    a warning and omit it, or raise `UserError` if `locator.source_directory` is set.
    """
    files = {}
    for dataset_id in task.datasets:
        simulated = locator.get_simulated_file(dataset_id)
        copies = list(filter(_is_regular_file, [submission_directory / "data" / simulated.name]))
        # Draws that were fitted to the simulated data can only be checked against it.
        if simulated.sha256 in map(compute_file_digest, copies):
            files[simulated.name] = simulated.path
            continue
        try:
            files[simulated.name] = locator.fetch_published_file(dataset_id, scratch, copies)
        except UserError as error:
            if locator.source_directory:
                raise
            print(f"skillbench: {error} Here that is --data-dir.", file=sys.stderr)
    return files


def _is_regular_file(path: Path) -> bool:
    """Return whether `path` is a file and not a symbolic link."""
    return path.is_file() and not path.is_symlink()


def _read_setting(paths: StudyPaths, key: str) -> str | None:
    """Return the string value of `key` in the study's unvalidated config.yaml, or None."""
    config = read_yaml(paths.config_file) if paths.config_file.is_file() else None
    value = config.get(key) if isinstance(config, dict) else None
    return value if isinstance(value, str) else None


def _format_json(score: Score, grader: Grader) -> str:
    """Return `score` as JSON, with its `criteria` and its totals repeated as top-level keys."""
    values = {
        name: int(value) if value == int(value) else value for name, value in score.metrics.items()
    }
    roles = {metric.name: metric.role for metric in grader.metrics}
    criteria = {name: values[name] for name, role in roles.items() if role == "criterion"}
    totals = {name: values[name] for name, role in roles.items() if role != "criterion"}
    return json.dumps(
        {"criteria": criteria, **totals, **json.loads(score.model_dump_json())}, indent=1
    )


def _format_text(score: Score, grader: Grader) -> str:
    """Return `score` for the terminal: totals, each metric's reason, answers and findings."""
    totals = [
        f"{metric.name} {score.metrics[metric.name]:g} of {metric.scale[1]:g}"
        for metric in grader.metrics
        if metric.name in (QUALITY, "total")
    ]
    lines = [f"{SOUNDNESS_LABELS[score.sound]}: {', '.join(totals)}", ""]
    # The submission chooses its variable names, which could hold terminal escape sequences.
    for name, reason in score.reasons.items():
        lines.append(f"{score.metrics[name]:g}  {name:<22} {format_single_line(reason)}")
    sections = {
        "Answers": [_format_answer(answer) for answer in score.answers],
        "Findings": [f"({finding.kind}) {finding.message}" for finding in score.findings],
        "Not checked": score.unchecked,
    }
    for heading, items in sections.items():
        if items:
            lines += ["", f"{heading}:", *(f"- {format_single_line(item)}" for item in items)]
    return "\n".join(lines)


def _format_answer(answer: Answer) -> str:
    """Return one line that compares the posterior of `answer` with the reference's."""
    posterior = "missing" if answer.mean is None else f"{answer.mean:.5g} ± {answer.sd:.2g}"
    reference = f"{answer.reference_mean:.5g} ± {answer.reference_sd:.2g}"
    result = "agrees" if answer.agrees else "differs"
    return f"{answer.name}: {posterior}, {result} (reference {reference})"
