"""Score a directory of labelled submissions, and print how often `sound` matches the labels.

python accuracy.py [DIRECTORY] [--work DIR] [--data-dir DIR] [--each]

DIRECTORY contains TASK__NAME/model.py and a labels.json of {TASK__NAME: {task, sound, why}}. A
helpers.py beside labels.json is copied into each submission that imports it and has none of its
own. A submission with no results.nc is run first, without a sandbox, so use only scripts that you
trust. Draws and measurements are cached in the work directory.
"""

import argparse
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from skillbench.cli.score import create_grading_environment, find_dataset_files, read_submission
from skillbench.files import compute_digest, compute_file_digest, write_atomic
from skillbench.graders.base import Submission
from skillbench.graders.records import Score
from skillbench.graders.registry import create_grader
from skillbench.study.paths import StudyPaths
from skillbench.tasks.catalog import load_task
from skillbench.tasks.dataset_lookup import DatasetLocator
from skillbench.tasks.datasets import get_simulated_data_path, load_dataset

SUBMISSIONS_DIRECTORY = Path(__file__).with_name("submissions")
SAMPLING_VARIABLES = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MPLBACKEND": "Agg"}
HELPERS_FILE = "helpers.py"
HELPERS_IMPORT_PATTERN = re.compile(r"^\s*(from|import) helpers\b", re.MULTILINE)


@dataclass(frozen=True)
class ScoredSubmission:
    """A labelled submission, its score, and the time that measuring it took."""

    name: str
    label: dict
    score: Score
    duration_seconds: float

    @property
    def matches_label(self):
        return self.score.sound is self.label["sound"]


def load_labels(directory):
    """Return the labels in `directory`, by the name of each submission's subdirectory."""
    labels = json.loads((directory / "labels.json").read_text())
    return {
        name if (directory / name).is_dir() else f"{label['task']}__{name}": label
        for name, label in labels.items()
    }


def resolve_inputs(task, directory, work_directory, data_directory):
    """Return the task's inputs, with the published survey if available, or else synthetic data.

    The survey is read from `data_directory`, or from the copy in the submission's `directory`.
    """
    synthetic_paths = {
        load_dataset(name).name: get_simulated_data_path(name) for name in task.datasets
    }
    if data_directory or all((directory / "data" / name).exists() for name in synthetic_paths):
        return task.list_inputs(
            find_dataset_files(
                task, directory, DatasetLocator(work_directory, data_directory), work_directory
            )
        )
    return task.list_inputs(synthetic_paths)


def needs_shared_helpers(source_directory):
    """Return whether the submission imports the helpers.py in its parent directory."""
    return (
        (source_directory.parent / HELPERS_FILE).exists()
        and not (source_directory / HELPERS_FILE).exists()
        and bool(HELPERS_IMPORT_PATTERN.search((source_directory / "model.py").read_text()))
    )


def copy_submission(source_directory, output_directory):
    """Copy a submission to `output_directory`, with the shared helpers.py if it needs it."""
    shutil.copytree(source_directory, output_directory, dirs_exist_ok=True)
    if needs_shared_helpers(source_directory):
        shutil.copy(source_directory.parent / HELPERS_FILE, output_directory)


def sample_submission(directory, inputs):
    """Run the submission in `directory`. Raise RuntimeError if it writes no results.nc.

    If it has an earlier.py, that script is run instead and then deleted, leaving stale draws.
    """
    Submission(directory, ()).copy_files(inputs, directory)
    script = "earlier.py" if (directory / "earlier.py").exists() else "model.py"
    result = subprocess.run(
        [sys.executable, script],
        cwd=directory,
        env=os.environ | SAMPLING_VARIABLES,
        capture_output=True,
        check=False,
        text=True,
    )
    if not (directory / "results.nc").exists():
        raise RuntimeError(f"{directory / script} wrote no results.nc:\n{result.stderr[-2000:]}")
    (directory / "earlier.py").unlink(missing_ok=True)


def score_submission(source_directory, label, work_directory, data_directory=None):
    """Sample, measure and grade one submission, reusing what is cached in `work_directory`."""
    task = load_task(label["task"])
    work_directory = work_directory.absolute()
    directory = source_directory
    if not (directory / "results.nc").exists() or needs_shared_helpers(directory):
        directory = work_directory / source_directory.name
    inputs = resolve_inputs(task, directory, work_directory, data_directory)
    if not (directory / "results.nc").exists():
        copy_submission(source_directory, directory)
        if not (source_directory / "results.nc").exists():
            sample_submission(directory, inputs)
    grader = create_grader(task)
    submission = read_submission(directory, inputs)
    paths = [*inputs.values(), *(directory / name for name in submission.files)]
    cache_key = compute_digest(grader.compute_key(), [*map(compute_file_digest, paths)])
    cache_path = work_directory / f"measurements/{cache_key}.json"
    if cache_path.exists():
        measurement, duration_seconds = json.loads(cache_path.read_text())
    else:
        start_time = time.monotonic()
        result = grader.measure(submission, inputs, create_grading_environment(StudyPaths(), None))
        duration_seconds = time.monotonic() - start_time
        measurement = result.values
        if result.is_final:
            write_atomic(cache_path, json.dumps([measurement, duration_seconds]))
    score = grader.grade(submission, measurement, ())
    return ScoredSubmission(source_directory.name, label, score, duration_seconds)


def compare_quality_pairs(rows):
    """Return, for each sound and unsound pair in a task, whether the sound one scores higher."""
    return [
        sound.score.quality > unsound.score.quality
        for sound in rows
        for unsound in rows
        if sound.label["task"] == unsound.label["task"]
        and sound.label["sound"] > unsound.label["sound"]
    ]


def print_report(rows, *, explain_all):
    """Print the accuracy table, then explain each mismatch, or every score if `explain_all`."""
    print("| Labels | Right, passed | Wrong, caught | Unverified | Right above wrong |")
    print("|---|---|---|---|---|")
    for heading, is_disputable in (("Clear", False), ("Disputable", True)):
        if group := [row for row in rows if row.label.get("disputable", False) == is_disputable]:
            columns = (
                [row.matches_label for row in group if row.label["sound"] is True],
                [row.matches_label for row in group if row.label["sound"] is False],
                [row.score.sound is None for row in group],
                compare_quality_pairs(group),
            )
            cells = (f"{sum(column)} of {len(column)}" for column in columns)
            print(f"| {heading} | {' | '.join(cells)} |")
    durations = [row.duration_seconds for row in rows]
    median_seconds = statistics.median(durations)
    print(f"\nSeconds to score: median {median_seconds:.1f}, maximum {max(durations):.1f}.")
    for row in rows:
        if explain_all or not row.matches_label:
            score = row.score
            reasons = [*(finding.message for finding in score.findings), *score.shortfalls.values()]
            print(f"\n{row.name}: labelled {row.label['sound']}. {row.label['why']}")
            print(f"  Scored {score.sound}, quality {score.quality:g}.", *reasons, *score.unchecked)


def main():
    """Score the submissions that the command line names, and print the report."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("directory", type=Path, nargs="?", default=SUBMISSIONS_DIRECTORY)
    parser.add_argument("--work", type=Path, default=Path("results/accuracy"))
    parser.add_argument("--data-dir", type=Path, help="contains the published gss_2022.csv")
    parser.add_argument("--each", action="store_true", help="also explain scores that match")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    rows = [
        score_submission(options.directory / name, label, options.work, options.data_dir)
        for name, label in load_labels(options.directory).items()
    ]
    print_report(rows, explain_all=options.each)


if __name__ == "__main__":
    main()
