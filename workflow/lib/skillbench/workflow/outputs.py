"""Study-wide outputs under `results/`, and the fingerprints that show whether they are current."""

import shutil
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from pydantic import Field

from skillbench.files import compute_digest, compute_file_digest
from skillbench.paths import PACKAGE_DIRECTORY, SHIPPED_DIRECTORY
from skillbench.records import Record
from skillbench.study.paths import StudyPaths
from skillbench.study.plan import Plan


class InterimCheck(Record):
    """The decision on further runs after a number of reps."""

    is_rehearsal: bool = Field(alias="rehearsal")
    should_stop: bool = Field(alias="stop")
    first_scores: dict[str, list[float | None]] = {}
    """Each task's outcome in every arm. Set only after the first rep, under `adaptive_reps`."""
    allocation_key: str = ""


def clear_derived_outputs(paths: StudyPaths) -> None:
    """Delete the outputs derived from a store, so that rehearsal and paid outputs never mix."""
    for directory in (
        paths.runs_directory,
        paths.measurements_directory,
        paths.interim_checks_directory,
        paths.transcripts_directory,
        paths.scores_directory,
        paths.analysis_directory,
    ):
        shutil.rmtree(directory, ignore_errors=True)
    paths.gate_file.unlink(missing_ok=True)


def get_fingerprint_path(output_path: Path) -> Path:
    """Return the path of the hidden file that holds the fingerprint of `output_path`."""
    return output_path.with_name(f".{output_path.stem}.fingerprint")


def read_fingerprint(output_path: Path) -> str:
    """Return the fingerprint of the inputs that produced `output_path`, or "" if it has none."""
    path = get_fingerprint_path(output_path)
    return path.read_text() if path.exists() else ""


def compute_fingerprint(plan: Plan, attempt_directories: Iterable[str]) -> str:
    """Hash `plan`, the skillbench source, the tasks' files and the paths `attempt_directories`.

    Any source edit changes the result, which is acceptable because the outputs that depend on it
    are cheap to rebuild.
    """
    task_file_digests = [
        compute_file_digest(path)
        for assignment in plan.tasks.values()
        # The plan already contains an evals.json, and its directory may be the study's root.
        if assignment.task.grader not in ("expectations", "triggers")
        for path in sorted(assignment.task.directory.glob("[!.]*.*"))
        if path.is_file()
    ]
    return compute_digest(
        plan.model_dump_json(),
        compute_source_digests(),
        task_file_digests,
        sorted(attempt_directories),
    )


@cache
def compute_source_digests() -> list[str]:
    """Return the SHA-256 of each skillbench module and report template, in path order."""
    source_paths = [
        *PACKAGE_DIRECTORY.glob("**/*.py"),
        *(SHIPPED_DIRECTORY / "workflow/report").glob("**/*.*"),
    ]
    return [compute_file_digest(path) for path in sorted(source_paths)]
