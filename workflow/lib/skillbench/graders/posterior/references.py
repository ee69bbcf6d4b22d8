"""Sample a task's reference solution once for each data set, and cache a summary of its answers."""

from collections.abc import Mapping
from pathlib import Path

from skillbench.errors import UserError
from skillbench.files import compute_digest, compute_file_digest
from skillbench.graders.base import GradingEnvironment
from skillbench.graders.posterior.answers import find_answer_error
from skillbench.graders.posterior.criteria import (
    MIN_SOUND_POINTS,
    score_convergence,
    score_model_produced,
)
from skillbench.graders.posterior.execution import SandboxScriptError, execute_script, run_diagnosis
from skillbench.graders.posterior.keys import REFERENCES_FILE, hash_reference_script
from skillbench.graders.posterior.records import ReferencePosterior, References
from skillbench.graders.posterior.sources import RESULTS_FILE
from skillbench.locks import lock_file
from skillbench.store.migrations import load_record
from skillbench.tasks.task import Task


def compute_reference_key(task: Task, inputs: Mapping[str, Path]) -> str:
    """Hash the task's reference script and answer names, and the contents of `inputs`."""
    input_digests = {name: compute_file_digest(path) for name, path in inputs.items()}
    return compute_digest(hash_reference_script(task), input_digests, sorted(task.answers))


def get_or_sample_reference(
    task: Task, inputs: Mapping[str, Path], environment: GradingEnvironment
) -> ReferencePosterior | None:
    """Return the reference posterior from `reference.json` or the cache, or sample and cache it.

    Return None if it needs sampling and `environment` cannot run PyMC. Raise UserError if the
    reference script fails or its results are not sound.
    """
    key = compute_reference_key(task, inputs)
    shipped_path = task.directory / REFERENCES_FILE
    if shipped_path.is_file() and (
        reference := load_record(References, shipped_path).posteriors.get(key)
    ):
        return reference
    cache_path = environment.references_directory / f"{key}.json"
    if not cache_path.is_file():
        if not (environment.can_execute and environment.has_pymc):
            return None
        environment.references_directory.mkdir(parents=True, exist_ok=True)
        with lock_file(cache_path.with_suffix(".lock")):
            if not cache_path.is_file():
                reference = sample_reference(task, inputs, environment)
                References(posteriors={key: reference}).save(cache_path)
    return load_record(References, cache_path).posteriors[key]


def sample_reference(
    task: Task, inputs: Mapping[str, Path], environment: GradingEnvironment
) -> ReferencePosterior:
    """Run the task's `reference.py` in the sandbox and summarize its posterior.

    Raise UserError if the script fails or its results are not sound.
    """
    script_path = task.directory / "reference.py"
    try:
        with execute_script(script_path, inputs, environment) as workspace:
            return summarize_reference(workspace, task, inputs, environment)
    except SandboxScriptError as error:
        raise UserError(f"{script_path}: failed, as {error}.") from None


def summarize_reference(
    workspace: Path, task: Task, inputs: Mapping[str, Path], environment: GradingEnvironment
) -> ReferencePosterior:
    """Summarize the `results.nc` that the task's reference solution wrote in `workspace`.

    Raise UserError if the file is missing, has too few draws, did not converge or lacks an answer.
    """
    script_path = task.directory / "reference.py"
    results_path = workspace / RESULTS_FILE
    if not results_path.is_file():
        raise UserError(f"{script_path}: it saves no {RESULTS_FILE}.")
    measurement = run_diagnosis(results_path, task, environment, include_observed=not inputs)
    criteria = (
        score_model_produced(measurement),
        score_convergence(measurement, (), uses_hamiltonian_sampler=False),
    )
    errors = [criterion.reason for criterion in criteria if criterion.points < MIN_SOUND_POINTS]
    for name in task.answers:
        if message := find_answer_error(name, measurement.answers.get(name), None):
            errors.append(message)
    if errors:
        raise UserError(f"{script_path}: not a sound solution. {errors[0]}")
    return ReferencePosterior(answers=measurement.answers, observed=measurement.observed)
