"""Hash the inputs of a measurement, so that it is repeated only when one of them changes."""

from skillbench.files import compute_digest, compute_file_digest, read_text
from skillbench.graders.posterior.anonymization import strip_comments
from skillbench.tasks.task import Task

REFERENCES_FILE = "reference.json"
# Increment when `measure` returns other values for the same submission. Stored measurements are
# then made again. Rewording a message does not count.
MEASUREMENT_VERSION = 1


def hash_reference_script(task: Task) -> str | None:
    """Hash the task's `reference.py` without its comments. Return None if it has no such file."""
    return compute_digest(strip_comments(read_text(task.reference))) if task.reference else None


def compute_task_measurement_key(task: Task) -> str:
    """Hash the task's prompt, answer names and reference files, and `MEASUREMENT_VERSION`.

    The rubric, the tolerances and the scoring code are excluded: editing them only regrades.
    """
    summary_digests = [compute_file_digest(path) for path in task.directory.glob(REFERENCES_FILE)]
    problem = (task.prompt, sorted(task.answers))
    script_digest = hash_reference_script(task)
    return compute_digest("posterior", MEASUREMENT_VERSION, script_digest, problem, summary_digests)
