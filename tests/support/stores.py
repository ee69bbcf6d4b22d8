"""Drive a study in the working directory without Snakemake, optionally with fake attempts."""

from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from skillbench.files import compute_file_digest, write_atomic
from skillbench.store.attempts import ATTEMPT_FILE, RunAttempts, get_ledger
from skillbench.store.integrity import REQUEST_FILE, TRANSCRIPT_FILE, compute_log_digests
from skillbench.store.records import Attempt
from skillbench.workflow import session
from skillbench.workflow.study_lock import held_lock
from support.plans import PATHS


def write_study(**config):
    """Write a paid study with one task and a skill. `config` overrides its settings."""
    write_atomic(Path("data/tasks/U1/prompt.md"), "Estimate the mean.")
    write_atomic(Path("data/tasks/U1/rubric.yaml"), "steps: [It estimates a mean.]\n")
    write_atomic(Path("data/tasks/U1/data/sample.csv"), "x\n1\n")
    write_atomic(Path("SKILL.md"), "Be careful.\n")
    settings = {"agent": "claude", "skill": "SKILL.md", "tasks": ["U1"], "reps": 2} | config
    write_atomic(Path("config.yaml"), yaml.safe_dump(settings))


def create_fake_workflow(*, is_main_process=True, force=(), jobs=()):
    """Return a stub with the attributes of Snakemake's workflow that skillbench reads."""
    return SimpleNamespace(
        is_main_process=is_main_process,
        config_settings=SimpleNamespace(config_args=[]),
        output_settings=SimpleNamespace(dryrun=False),
        dag_settings=SimpleNamespace(forcetargets=bool(force), targets=force),
        dag=SimpleNamespace(needrun_jobs=lambda: jobs),
        register_envvars=lambda name: None,
    )


def start_workflow(force=(), **overrides):
    """Do what the rule `all` does before its first job. Return the study and its due runs."""
    # The lock is released, since this process starts many workflows.
    with held_lock:
        study = session.load_workflow(create_fake_workflow(force=force), overrides)
    for run in study.list_runs_to_score(study.plan.config.reps):
        study.get_run_inputs(run)
        study.get_measure_inputs(run)
    study.get_summary_inputs(PATHS.scores_file, study.list_runs_to_score(study.plan.config.reps))
    session.handle_start(study, create_fake_workflow())
    return study, [
        run for run in study.list_runs_to_score(study.plan.config.reps) if study.is_due(run)
    ]


def run_with_fake_attempts(force=(), **overrides):
    """Simulate the rule `all` with fake attempts, and return the runs that it paid for."""
    study, due_runs = start_workflow(force, **overrides)
    for run in due_runs:
        create_fake_attempt(study.plan, run)
        RunAttempts.from_plan(study.plan, run).cancel_redo()
    session.handle_success(PATHS)
    return due_runs


def create_fake_attempt(plan, run, usd=0.03, outcome="completed"):
    """Store and charge an attempt at `run` without launching an agent. Return its directory."""
    directory = RunAttempts.from_plan(plan, run).get_next_directory()
    with get_ledger(plan).reserve_budget(str(run), cap_usd=usd, reserved_usd=usd) as reservation:
        reservation.update(known_usd=usd)
    for name in (TRANSCRIPT_FILE, REQUEST_FILE, "files/model.py"):
        write_atomic(directory / name, "{}\n")
    Attempt(
        rehearsal=False,
        outcome=outcome,
        started=datetime.now(UTC),
        cost_usd=usd,
        sandboxed=True,
        files_directory="files",
        files={"model.py": compute_file_digest(directory / "files/model.py")},
        logs=compute_log_digests(directory),
    ).save(directory / ATTEMPT_FILE)
    return directory


def read_file_tree(directory):
    """Return the content of every file under `directory`, by path."""
    return {path: path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


def get_single_line_message(exception_info):
    """Return the message of the exception that `pytest.raises` caught. Assert it is one line."""
    message = str(exception_info.value)
    assert "\n" not in message
    return message


def capture_start_error(**overrides):
    """Assert that `start_workflow` exits without modifying the store, and return its message."""
    files_before = read_file_tree("results/store")
    with pytest.raises(SystemExit) as exception_info:
        start_workflow(**overrides)
    assert read_file_tree("results/store") == files_before
    return get_single_line_message(exception_info)
