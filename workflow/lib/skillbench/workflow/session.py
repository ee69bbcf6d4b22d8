"""Load the workflow's plan, and handle Snakemake's `onstart`, `onsuccess` and `onerror` events."""

import os
import signal
import sys
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from types import FrameType
from typing import Any

import psutil

from skillbench.agents.registry import get_agent_version
from skillbench.api.endpoints import Endpoint, has_credential
from skillbench.errors import UserError, exit_on_user_error
from skillbench.files import write_atomic
from skillbench.grading.design import check_graders
from skillbench.grading.measuring import compute_grader_key
from skillbench.hangup import interrupt_on_hangup
from skillbench.runner.credential_check import check_credential_unchanged
from skillbench.runner.machine import select_study_sandbox
from skillbench.store.attempts import RunAttempts
from skillbench.store.halt import read_halt_message, record_halt
from skillbench.store.migrations import load_record, load_unvalidated_record
from skillbench.store.upgrades import Upgrade, find_upgrade, save_key_definitions
from skillbench.study.config import load_config
from skillbench.study.paths import StudyPaths
from skillbench.study.plan import Plan
from skillbench.study.planning import create_plan
from skillbench.study.run_id import RunId
from skillbench.study.selection import describe_omitted_tasks
from skillbench.text import format_single_line, replace_unencodable_output
from skillbench.workflow import confirmation, progress, screen
from skillbench.workflow.batches import MAIN_PID_VARIABLE
from skillbench.workflow.outputs import clear_derived_outputs
from skillbench.workflow.overrides import parse_overrides
from skillbench.workflow.recorded import (
    archive_scores,
    find_archived_scores,
    is_unmeasurable_after_pruning,
)
from skillbench.workflow.review import complete_review, describe_missing_power, is_review_due
from skillbench.workflow.staleness import WorkflowState
from skillbench.workflow.study_lock import acquire_study_lock, is_study_running

RESUME_HINT = (
    "Every finished run is stored, and the same command resumes. To analyse the finished runs and "
    "pay for no more, set `partial` to true, in config.yaml or among the keys after `--config`."
)
READ_ONLY_OPTIONS = frozenset(
    {
        "--dag",
        "--d3dag",
        "--filegraph",
        "--rulegraph",
        "--report",
        "--lint",
        "--summary",
        "-S",
        "--detailed-summary",
        "-D",
        "--list-rules",
        "--list",
        "-l",
        "--list-target-rules",
        "--lt",
    }
)
"""Snakemake's options, besides a dry run, that start no job and so need no lock."""
PLAN_VARIABLE = "SKILLBENCH_PLAN"
"""The environment variable that passes the path of the plan to cluster jobs."""
ENDPOINT_FILE = "endpoint"
"""The file in the paid store that holds the API host of its runs."""
exit_callbacks = ExitStack()
"""Called when the invocation ends, on success and on error."""


def create_checked_plan(
    paths: StudyPaths, overrides: Mapping[str, Any], *, for_screen: bool = False
) -> Plan:
    """Create the plan for `config.yaml` under the command line's `overrides`.

    With `for_screen`, return the screening plan. Otherwise omit any tasks that the screen excluded.
    If nothing sets `confirm` and exactly these runs have been confirmed, that name is added to the
    overrides. Raise `UserError` if the study is invalid, or a task, `outcome` or `margin` is
    invalid for its graders.
    """
    plan = create_plan(load_config(paths, overrides), paths, get_agent_version)
    check_graders(plan)
    apply_screen = screen.create_screening_plan if for_screen else screen.select_tasks_with_headroom
    # Sorted, since the outputs' fingerprints include the overrides.
    plan = apply_screen(plan).model_copy(update={"overrides": dict(sorted(overrides.items()))})
    is_confirm_set = plan.config.confirm or "confirm" in overrides
    if not is_confirm_set and (name := confirmation.find_finished_confirmation(plan)):
        return create_checked_plan(paths, {**overrides, "confirm": name})
    return plan


def create_current_plan(paths: StudyPaths) -> Plan:
    """Create the plan for the study's current files under the last invocation's overrides."""
    overrides = load_unvalidated_record(Plan, paths.plan_file).get("overrides", {})
    plan = create_checked_plan(paths, overrides)
    return _attach_recorded_scores(plan, find_upgrade(plan)) if plan.config.partial else plan


def load_workflow(workflow: Any, config: dict[str, Any]) -> WorkflowState:
    """Plan the study for Snakemake's `workflow`, and return the state that its rules query.

    The main process also locks the study unless its command is read-only, archives `scores.json`,
    and updates `config`, the command line's overrides, in place with every setting, for Snakemake's
    report. A cluster job loads the main process's plan instead. Exit with a one-line message on a
    `UserError` or an `OSError`.
    """
    paths = StudyPaths()
    replace_unencodable_output()
    with exit_on_user_error():
        if not workflow.is_main_process:
            # A cluster job loads the workflow again, possibly after the study has been edited.
            plan_path = Path(os.environ.get(PLAN_VARIABLE, paths.plan_file))
            return WorkflowState(load_record(Plan, plan_path), workflow)
        is_read_only = _is_read_only_command(workflow)
        if not is_read_only:
            acquire_study_lock(paths)
        scored_spent_usd = archive_scores(paths)
        # Parsed again, because Snakemake reads 1.10 as 1.1, and 2027_01 as 202701.
        overrides = config | parse_overrides(workflow.config_settings.config_args)
        plan = create_checked_plan(paths, overrides, for_screen=screen.is_screen_target())
        _print_notes(confirmation.describe_kept_confirmation(plan, overrides))
        _check_endpoint_unchanged(plan)
        config.update(plan.config.model_dump(mode="json"))
        upgrade = find_upgrade(plan)
        if plan.config.partial:
            plan = _attach_recorded_scores(plan, upgrade)
            if upgrade and not plan.recorded_scores:
                raise UserError(
                    f"The stored runs are from an earlier release, and its {paths.scores_file} is "
                    "missing. Restore that file, or score them again with that release and "
                    f"`partial: true`. Their files are in {plan.store_directory}/attempts."
                )
        is_observer = is_read_only and is_study_running(paths)
        state = WorkflowState(plan, workflow, upgrade, scored_spent_usd, is_observer=is_observer)
    os.environ[PLAN_VARIABLE] = str(state.plan_file)
    workflow.register_envvars(PLAN_VARIABLE)
    return state


def handle_start(state: WorkflowState, workflow: Any) -> None:
    """Prepare the results directory and the store before the first job of `workflow`.

    Exit with a one-line message on any problem that would otherwise make a job fail later.
    """
    plan = state.plan
    jobs = list(workflow.dag.needrun_jobs())
    scheduled_runs = [run for job in jobs for run in state.list_job_runs(job)]
    has_due_runs = any(map(state.is_due, scheduled_runs))
    interrupt_on_hangup(partial(_stop_jobs_after_hangup, plan.paths))
    with exit_on_user_error():
        if has_due_runs and (problem := confirmation.describe_used_name(plan)):
            raise UserError(f"{problem} Nothing was paid for.")
        if not plan.recorded_scores:
            screen.check_screen_current(plan)
        if not plan.is_screen and any(job.rule.name == screen.SCREEN_TARGET for job in jobs):
            raise UserError("The rule `screen` runs only as a target named on the command line.")
        if is_review_due(plan):
            _review_and_restart(plan, workflow)
        if has_due_runs:
            _prepare_for_new_runs(plan)
        plan.paths.halt_file.unlink(missing_ok=True)
        if has_switched_store(plan):
            clear_derived_outputs(plan.paths)
        plan.save(plan.paths.plan_file)
        save_key_definitions(plan)
        exit_callbacks.callback(archive_scores, plan.paths)
        if state.upgrade and state.upgrade.is_accepted:
            exit_callbacks.callback(state.upgrade.mark_replaced_keys)
        _update_redo_requests(plan, state.forced_runs)
        progress.start_progress(
            plan,
            finished_run_count=state.count_finished_runs(),
            scheduled_run_count=len(scheduled_runs),
        )
    if plan.has_trigger_evals:
        _halt_batches_on_termination(plan.paths)
    if plan.is_rehearsal:
        print("REHEARSAL: a scripted model, no money, and no finding about Claude or a skill.")
    if scheduled_runs:
        print(progress.format_progress_line(plan, state.count_finished_runs(), 0))
    # The jobs write to the same stream.
    sys.stdout.flush()


def handle_success(paths: StudyPaths) -> None:
    """End progress tracking and call `exit_callbacks`."""
    progress.end_progress(paths)
    with exit_on_user_error():
        exit_callbacks.close()


def handle_error(paths: StudyPaths) -> None:
    """End progress tracking, print the reason for the failure, and call `exit_callbacks`."""
    progress.end_progress(paths)
    message = (
        read_halt_message(paths)
        or f"the workflow did not finish. Each job's log is under {paths.logs_directory}, and "
        "Snakemake's under .snakemake/log."
    )
    if any(paths.stores_directory.glob("*/attempts/*/*")):
        message += f"\n{RESUME_HINT}"
    print(f"\nskillbench: {message}", file=sys.stderr)
    with exit_on_user_error():
        exit_callbacks.close()


def has_switched_store(plan: Plan) -> bool:
    """Return whether exactly one of `plan` and the last invocation's plan is a rehearsal.

    A change from one paid agent to another is not a switch, because they share a store.
    """
    last_agent = load_unvalidated_record(Plan, plan.paths.plan_file).get("config", {}).get("agent")
    if last_agent is None:
        return False
    was_rehearsal = plan.config.model_copy(update={"agent": last_agent}).is_rehearsal
    return was_rehearsal != plan.is_rehearsal


def _is_read_only_command(workflow: Any) -> bool:
    """Return whether Snakemake's command line is a dry run or has one of `READ_ONLY_OPTIONS`."""
    options = {argument.partition("=")[0] for argument in sys.argv}
    if "--report-after-run" in options:
        options.discard("--report")
    return workflow.output_settings.dryrun or not READ_ONLY_OPTIONS.isdisjoint(options)


def _attach_recorded_scores(plan: Plan, upgrade: Upgrade | None) -> Plan:
    """Return `plan` with `recorded_scores` set if `upgrade` or pruning prevents regrading.

    It is the path of the archived scores that best match `plan`, or None if none match.
    """
    grader_keys = {task: compute_grader_key(plan, task) for task in plan.tasks}
    if not upgrade and not any(
        is_unmeasurable_after_pruning(plan, run, grader_keys[run.task]) for run in plan.list_runs()
    ):
        return plan
    earlier_keys = (
        {key_directory.name for key_directory in upgrade.previous_definitions} if upgrade else set()
    )
    return plan.model_copy(update={"recorded_scores": find_archived_scores(plan, earlier_keys)})


def _check_endpoint_unchanged(plan: Plan) -> None:
    """Raise `UserError` if the stored paid runs came from another API host than the current one.

    Otherwise runs that a mock server answered would be reused as results of the real API.
    """
    endpoint_path = plan.store_directory / ENDPOINT_FILE
    if plan.is_rehearsal or not has_credential() or not endpoint_path.exists():
        return
    stored_host = endpoint_path.read_text()
    current_host = Endpoint.from_environment().host
    if stored_host != current_host and any(
        plan.store_directory.glob("attempts/*/*/*/request.json")
    ):
        raise UserError(
            f"The stored runs were answered by {stored_host}, not {current_host}. Use a new study "
            "directory or restore ANTHROPIC_BASE_URL. If both hosts serve the same models, delete "
            f"{endpoint_path}."
        )


def _review_and_restart(plan: Plan, workflow: Any) -> None:
    """Make the review that `plan` lacks, and replace this process with the same command.

    The review changes the jobs, which Snakemake has already chosen, yet it must not be paid for
    until jobs really start. Raise `UserError` if it leaves too few tasks for any verdict.
    """
    print(f"Reviewing the evals with {plan.config.judge_model}.", flush=True)
    create_plan = partial(
        create_checked_plan, plan.paths, plan.overrides, for_screen=screen.is_screen_target()
    )
    reviewed_plan = complete_review(plan, create_plan)
    print(f"The review is in {plan.paths.review_file}. `skillbench review` shows it.", flush=True)
    if len(reviewed_plan.tasks) < len(plan.tasks) and (
        problem := describe_missing_power(reviewed_plan)
    ):
        reasons = " ".join(describe_omitted_tasks(reviewed_plan.omitted))
        message = f"{reasons} No run was paid for: {problem} The same command would go on anyway."
        raise UserError(format_single_line(message))
    workflow.persistence.unlock()
    os.chdir(workflow.workdir_init)
    os.execv(sys.executable, sys.orig_argv)


def _stop_jobs_after_hangup(paths: StudyPaths) -> None:
    """Halt the study, and forward SIGHUP to the descendants in this process group.

    If this process leads its session, as under `ssh -t`, the kernel signals only this process.
    """
    record_halt(paths, "interrupted by a hang-up, such as a closed terminal.")
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error, OSError):
            if os.getpgid(process.pid) == os.getpgrp():
                process.send_signal(signal.SIGHUP)


def _halt_batches_on_termination(paths: StudyPaths) -> None:
    """Make a batch start no further run once this process is terminated or killed.

    Snakemake's own handler of SIGTERM waits for the running jobs, and a batch is a whole study.
    """
    os.environ[MAIN_PID_VARIABLE] = str(os.getpid())
    exit_gracefully = signal.getsignal(signal.SIGTERM)
    assert callable(exit_gracefully)

    def handle_termination(number: int, frame: FrameType | None) -> None:
        record_halt(paths, "terminated.")
        exit_gracefully(number, frame)

    signal.signal(signal.SIGTERM, handle_termination)


def _prepare_for_new_runs(plan: Plan) -> None:
    """Check the sandbox and print the plan's notes, before any new attempt starts.

    Outside a rehearsal, also check the credential and the judge's model, and store the API host.
    Raise `UserError` if a check fails, or if `partial`, which forbids new runs, is true.
    """
    if plan.config.partial:
        raise UserError(
            "`partial: true` pays for no runs, but this target needs a new one. Set `partial` to "
            "false to pay for it."
        )
    select_study_sandbox(plan)
    if not plan.is_rehearsal:
        check_credential_unchanged(plan)
        write_atomic(plan.store_directory / ENDPOINT_FILE, Endpoint.from_environment().host)
        # Imported here because the model client is slow to import.
        from skillbench.grading.judge_check import check_judge_model

        check_judge_model(plan)
    _print_notes(
        *plan.notes, describe_missing_power(plan), confirmation.describe_repeated_confirmation(plan)
    )


def _print_notes(*notes: str) -> None:
    """Print each of `notes` that is not empty as one line on stderr."""
    for note in filter(None, notes):
        print(f"skillbench: note: {format_single_line(note)}", file=sys.stderr)


def _update_redo_requests(plan: Plan, forced_runs: set[RunId]) -> None:
    """Request a new attempt at each of `forced_runs`, and cancel every other pending request."""
    forced_attempts = [RunAttempts.from_plan(plan, run) for run in forced_runs]
    for marker_path in plan.store_directory.glob("attempts/*/*/redo*"):
        attempts = RunAttempts(marker_path.parent, plan.paths)
        if attempts not in forced_attempts:
            attempts.cancel_redo()
    for attempts in forced_attempts:
        attempts.request_redo()
