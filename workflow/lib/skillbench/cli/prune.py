"""`skillbench prune`: delete the posterior draws of runs that are already scored."""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from skillbench.files import BINARY_PROBE_BYTES
from skillbench.grading.measuring import compute_grader_key
from skillbench.grading.scores import Scores
from skillbench.store.attempts import RunAttempts, has_intact_attempt
from skillbench.store.integrity import PRUNED_FILE, PruneRecord, list_pruned_files
from skillbench.store.migrations import load_record, load_unvalidated_record
from skillbench.store.records import Attempt, RunRecord
from skillbench.study.paths import StudyPaths
from skillbench.workflow.recorded import archive_scores, is_measured
from skillbench.workflow.session import create_current_plan

MIN_PRUNED_BYTES = 100_000
# Only the score of a PyMC run has this metric, in every stored format.
POSTERIOR_METRIC = "convergence"


@dataclass(frozen=True)
class PrunableAttempt:
    """An attempt, and those of its files that can be deleted."""

    directory: Path
    attempt: Attempt
    file_names: list[str]

    @property
    def file_paths(self) -> list[Path]:
        return [self.directory / self.attempt.files_directory / name for name in self.file_names]


def main(arguments: Sequence[str], prog: str) -> int:
    """List the large binary files of stored attempts, and delete them if `--yes` is given.

    The current scores are archived first, even without `--yes`.
    """
    parser = argparse.ArgumentParser(
        prog,
        description="List the large binary files of scored PyMC runs, and with --yes "
        "remove them. The report loses any pictures among them, and those runs cannot be "
        "measured again.",
    )
    parser.add_argument("--yes", action="store_true", help="remove what is listed")
    options = parser.parse_args(arguments)
    paths = StudyPaths()
    archive_scores(paths)
    candidates = list(_find_prunable_attempts(paths))
    sizes = {path: path.stat().st_size for item in candidates for path in item.file_paths}
    if not sizes:
        print("There is nothing to remove.")
        return 0
    for path, size in sizes.items():
        print(f"{size / 1e6:9,.1f} MB  {path}")
    total = f"{len(sizes):,} file(s), {sum(sizes.values()) / 1e6:,.1f} MB"
    print(
        f"{total}. Scores, transcripts and text files stay. If a task's grader changes, these "
        "runs can then be reported only with the scores that they have now."
    )
    if not options.yes:
        print(f"Nothing was removed. To remove them: {prog} --yes")
        return 0
    _delete_files(paths, candidates)
    print(f"Removed {total}.")
    return 0


def _find_prunable_attempts(paths: StudyPaths) -> Iterator[PrunableAttempt]:
    """Yield each attempt with large binary files that is a scored PyMC run, or is not selected.

    An attempt that is not selected will never be scored. Corrupt runs, and selected attempts that
    the current plan's grader has yet to measure, are omitted. So are other tasks' selected
    attempts, whose files are the deliverables that edited tests or expectations grade again.
    """
    plan = create_current_plan(paths)
    scored_directories = {
        paths.results_directory / scored.run.directory
        for path in paths.stores_directory.glob("*/scores/*.json")
        for scored in load_record(Scores, path).runs
        if POSTERIOR_METRIC in scored.score.metrics
    }
    keys_by_task = {task: compute_grader_key(plan, task) for task in plan.tasks}
    grader_keys = {
        RunAttempts.from_plan(plan, run): keys_by_task[run.task] for run in plan.list_runs()
    }
    for rep_directory in sorted(paths.stores_directory.glob("*/attempts/*/rep*")):
        attempts = RunAttempts(rep_directory, paths)
        if not has_intact_attempt(attempts):
            continue
        selected_directory = attempts.get_selected_directory()
        grader_key = grader_keys.get(attempts)
        for directory, attempt in attempts.load_finished().items():
            needs_measuring = grader_key is not None and not is_measured(plan, attempt, grader_key)
            is_scored = directory in scored_directories and not needs_measuring
            if directory != selected_directory or is_scored:
                root = (directory / attempt.files_directory).resolve()
                names = [name for name in attempt.files if _is_large_binary(root / name, directory)]
                if names:
                    yield PrunableAttempt(directory, attempt, names)


def _is_large_binary(path: Path, attempt_directory: Path) -> bool:
    """Return whether `path` is a binary file of at least `MIN_PRUNED_BYTES` in `attempt_directory`.

    Binary means a NUL in the first `BINARY_PROBE_BYTES`; an absent file gives False. Text is kept
    because the judge and the report read it. The location is checked because file names come from a
    record, which is not trusted.
    """
    if not path.is_file() or not path.resolve().is_relative_to(attempt_directory.resolve()):
        return False
    with path.open("rb") as file:
        return path.stat().st_size >= MIN_PRUNED_BYTES and b"\0" in file.read(BINARY_PROBE_BYTES)


def _delete_files(paths: StudyPaths, candidates: Sequence[PrunableAttempt]) -> None:
    """Record the files of `candidates` as pruned, then delete them and their hard links."""
    # Recorded first, so that an interruption leaves nothing that looks like corruption.
    for item in candidates:
        names = (*list_pruned_files(item.directory, item.attempt), *item.file_names)
        PruneRecord(files=names).save(item.directory / PRUNED_FILE)
    # The hard links beside a run's record would keep the disk space in use.
    names_by_directory = {item.directory: item.file_names for item in candidates}
    for record_path in paths.runs_directory.glob("*/*/*/run.json"):
        record = load_unvalidated_record(RunRecord, record_path)
        for name in names_by_directory.get(paths.results_directory / record.get("folder", ""), ()):
            (record_path.parent / name).unlink(missing_ok=True)
    for item in candidates:
        for path in item.file_paths:
            path.unlink(missing_ok=True)
