"""Sample tasks' reference solutions again, and keep their summaries in the tasks' directories.

python -m skillbench.cli.references [--data-dir DIR] [--from DIRECTORY] TASK...
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from skillbench.cli.score import create_grading_environment
from skillbench.errors import UserError
from skillbench.graders.posterior.anonymization import strip_comments
from skillbench.graders.posterior.keys import REFERENCES_FILE
from skillbench.graders.posterior.records import References
from skillbench.graders.posterior.references import (
    compute_reference_key,
    sample_reference,
    summarize_reference,
)
from skillbench.study.paths import StudyPaths
from skillbench.tasks.catalog import load_task
from skillbench.tasks.dataset_lookup import DatasetLocator
from skillbench.tasks.task import Task


def generate_input_versions(
    task: Task, locator: DatasetLocator, scratch: Path
) -> Iterator[dict[str, Path]]:
    """Yield the task's inputs with simulated data, then with published data if it has datasets.

    Each maps an input's relative name to its source file. Published files are fetched into
    `scratch` if necessary.
    """
    simulated = [locator.get_simulated_file(dataset_id) for dataset_id in task.datasets]
    yield task.list_inputs({file.name: file.path for file in simulated})
    if task.datasets:
        published = [locator.fetch_published_file(name, scratch) for name in task.datasets]
        yield task.list_inputs({path.name: path for path in published})


def _has_reference_run(directory: Path, task: Task, inputs: dict[str, Path]) -> bool:
    """Return whether `directory` holds the task's reference script as `model.py`, and `inputs`.

    The scripts are compared without comments. `inputs` maps each relative name to a file whose
    bytes must match. Raise `OSError` if `model.py` is absent.
    """
    reference_code = strip_comments((task.directory / "reference.py").read_text())
    if strip_comments((directory / "model.py").read_text()) != reference_code:
        return False
    return all(
        (directory / name).is_file() and (directory / name).read_bytes() == path.read_bytes()
        for name, path in inputs.items()
    )


def main(arguments: Sequence[str], prog: str) -> int:
    """Write `reference.json` for each task, with a posterior for each version of its data."""
    parser = argparse.ArgumentParser(prog=prog, description=__doc__.splitlines()[0])
    parser.add_argument("tasks", nargs="+", metavar="TASK")
    parser.add_argument("--data-dir", type=Path, metavar="DIR", help="holds the published files")
    parser.add_argument(
        "--from",
        dest="run_directories",
        type=Path,
        action="append",
        default=[],
        metavar="DIRECTORY",
        help="where a reference was already run as model.py, beside its data/; saves sampling it",
    )
    parser.add_argument("--sandbox", choices=["bubblewrap", "none"])
    options = parser.parse_args(arguments)
    paths = StudyPaths()
    locator = DatasetLocator(paths.datasets_directory, options.data_dir)
    environment = create_grading_environment(paths, options.sandbox)
    for task in (load_task(task_id, paths.root) for task_id in options.tasks):
        if not (task.reference and task.answers):
            raise UserError(f"{task.directory}: needs reference.py, and `answers:` in task.yaml.")
        posteriors = {}
        with tempfile.TemporaryDirectory() as scratch:
            for inputs in generate_input_versions(task, locator, Path(scratch)):
                directories = options.run_directories
                matches = [path for path in directories if _has_reference_run(path, task, inputs)]
                if matches:
                    posterior = summarize_reference(matches[0], task, inputs, environment)
                else:
                    posterior = sample_reference(task, inputs, environment)
                posteriors[compute_reference_key(task, inputs)] = posterior
        References(posteriors=posteriors).save(task.directory / REFERENCES_FILE)
        print(f"Wrote {task.directory / REFERENCES_FILE}")
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:], "python -m skillbench.cli.references"))
    except (UserError, OSError) as error:
        sys.exit(f"skillbench: {error}")
