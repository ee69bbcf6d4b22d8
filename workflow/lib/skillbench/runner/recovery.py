"""Finalize the attempts that a killed job left unfinished."""

from skillbench.api.endpoints import list_secrets
from skillbench.runner.finalization import StartRecord, finalize_attempt
from skillbench.sandbox.registry import create_sandbox
from skillbench.store.attempts import STARTED_FILE, RunAttempts
from skillbench.store.migrations import load_record
from skillbench.study.plan import Plan


def recover_attempts(plan: Plan, attempts: RunAttempts) -> None:
    """Finalize each of `attempts` that was started but has no attempt record.

    If it ran without a sandbox, its remaining processes are killed first. An attempt whose agent
    had finished before the runner was killed can still be scored. The caller must hold the lock
    `attempts.lock_path`, so that none of them is still running.
    """
    for attempt_directory in attempts.list_unfinished_directories():
        start_record = load_record(StartRecord, attempt_directory / STARTED_FILE)
        if not start_record.is_sandboxed:
            create_sandbox("none").kill_orphans(start_record.scratch_directory / "home")
        finalize_attempt(plan, attempt_directory, list_secrets())
