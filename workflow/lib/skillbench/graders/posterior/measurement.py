"""Measure a submission. This is the slow stage of grading, which opens draws and runs scripts."""

from collections.abc import Mapping
from pathlib import Path

from skillbench.graders.base import GradingEnvironment, Submission
from skillbench.graders.posterior import provenance
from skillbench.graders.posterior.execution import SandboxScriptError, run_diagnosis, run_replay
from skillbench.graders.posterior.records import Measurement
from skillbench.graders.posterior.references import get_or_sample_reference
from skillbench.graders.posterior.script import ScriptIndex
from skillbench.graders.posterior.sources import (
    RESULTS_FILE,
    SCRIPT_FILE,
    parse_with_local_modules,
    read_sources,
)
from skillbench.tasks.datasets import load_dataset
from skillbench.tasks.task import Task

PROVENANCE_SUBJECT = "Where the draws come from"


def measure_submission(
    submission: Submission, task: Task, inputs: Mapping[str, Path], environment: GradingEnvironment
) -> Measurement:
    """Diagnose the draws, attach the reference posterior, and check that `model.py` produced them.

    `inputs` maps the workspace path of each of the task's files to its path on the host. Raise
    UserError if the reference posterior has to be sampled and that fails.
    """
    if RESULTS_FILE not in submission.files:
        return Measurement(results_error="there is no results.nc")
    results_path = submission.directory / RESULTS_FILE
    measurement = run_diagnosis(results_path, task, environment, include_observed=not inputs)
    if measurement.diagnostics is None or SCRIPT_FILE not in submission.files:
        return measurement
    dataset_names = (load_dataset(dataset).name for dataset in task.datasets)
    if missing_names := ", ".join(name for name in dataset_names if f"data/{name}" not in inputs):
        note = f"The answers, and where the draws come from: {missing_names} is absent"
        return _add_unchecked_note(measurement, note)
    if task.answers:
        reference = get_or_sample_reference(task, inputs, environment)
        measurement = measurement.model_copy(update={"reference": reference})
        if reference is None:
            note = "The answers: reference.py is not run without a sandbox and PyMC"
            measurement = _add_unchecked_note(measurement, note)
    return _check_provenance(measurement, submission, inputs, environment)


def _check_provenance(
    measurement: Measurement,
    submission: Submission,
    inputs: Mapping[str, Path],
    environment: GradingEnvironment,
) -> Measurement:
    """Check that the script produced the draws, by static analysis and then by replay.

    Return `measurement` with a finding, the recovered model, or a note on why it is unchecked.
    """
    tree = parse_with_local_modules(read_sources(submission))
    if tree is None:
        return measurement
    if measurement.contents.has_copied_chains:
        message = "Every chain holds the same draws, so their agreement shows nothing."
        return _copy_with_finding(measurement, message, "chains")
    script = ScriptIndex(tree)
    if violation := provenance.find_static_violation(script, inputs):
        return _copy_with_finding(measurement, violation)
    if not provenance.can_replay(script, measurement):
        return _add_provenance_note(measurement, "only pm.sample and nutpie can be replayed")
    if not (environment.can_execute and environment.has_pymc):
        return _add_provenance_note(measurement, "model.py is not run without a sandbox and PyMC")
    try:
        replay = run_replay(submission, script, inputs, environment)
    except SandboxScriptError as error:
        measurement = measurement.model_copy(update={"timed_out": error.timed_out})
        return _add_provenance_note(measurement, f"model.py could not be replayed, as {error}")
    if violation := provenance.find_replay_violation(replay, measurement):
        return _copy_with_finding(measurement, violation)
    measurement = measurement.model_copy(update={"model": replay.model})
    if replay.matches_draws:
        return measurement
    return _add_provenance_note(measurement, replay.inconclusive_reason)


def _add_unchecked_note(measurement: Measurement, note: str) -> Measurement:
    """Return a copy of `measurement` with `note` appended to `unchecked` as a sentence."""
    return measurement.model_copy(update={"unchecked": (*measurement.unchecked, f"{note}.")})


def _add_provenance_note(measurement: Measurement, reason: str) -> Measurement:
    """Return a copy of `measurement` that notes why provenance was not checked."""
    return _add_unchecked_note(measurement, f"{PROVENANCE_SUBJECT}: {reason}")


def _copy_with_finding(measurement: Measurement, message: str, check: str = "draws") -> Measurement:
    """Return a copy of `measurement` whose only finding is a provenance finding with `message`.

    `check` is the identifier of the defect, stored as `Finding.check`.
    """
    finding = provenance.create_provenance_finding(message, check)
    return measurement.model_copy(update={"findings": (finding,)})
