"""Decide by content which outputs are stale, and tell Snakemake through each rule's inputs.

Snakemake's triggers rerun a job after a `touch`, and miss an edit that has an old mtime. So a rule
whose output is stale gets two kinds of input: a trigger file, which every invocation rewrites, and
its prerequisites. A rule whose output is current gets neither.
"""

import os
import sys
import time
import uuid
from collections.abc import Callable, Iterable
from functools import cache, cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from skillbench.errors import UserError, exit_on_user_error, format_suggestion
from skillbench.files import compute_digest, compute_file_digest, write_atomic
from skillbench.grading.measuring import (
    MeasurementRecord,
    compute_grader_key,
    compute_measurement_key,
)
from skillbench.runner.environment import is_environment_built
from skillbench.runner.images import list_unbuilt_tasks
from skillbench.runner.machine import get_environment_directory
from skillbench.store.attempts import RunAttempts, get_ledger
from skillbench.store.integrity import CorruptAttemptError
from skillbench.store.migrations import load_record, load_unvalidated_record
from skillbench.store.records import RunRecord
from skillbench.store.upgrades import Upgrade
from skillbench.study.plan import Plan
from skillbench.study.run_id import RunId
from skillbench.workflow.allocation import find_rep_counts, list_allocated_runs
from skillbench.workflow.outputs import InterimCheck, compute_fingerprint, read_fingerprint
from skillbench.workflow.recorded import is_unmeasurable_after_pruning, load_recorded_scores

# Above every run's priority, so that a finished run is measured before the next run starts.
MEASURE_PRIORITY = 10**6


class WorkflowState:
    """The input functions of the Snakemake rules, for one plan.

    Snakemake calls them before it starts any job, so their errors cost nothing. Each
    `get_*_inputs` method returns an empty list if the output is current.
    """

    def __init__(
        self,
        plan: Plan,
        workflow: Any,
        upgrade: Upgrade | None = None,
        scored_spent_usd: float | None = None,
        *,
        is_observer: bool = False,
    ) -> None:
        """Save a snapshot of `plan` for the jobs, and rewrite the trigger file in the main process.

        `workflow` is Snakemake's workflow object, and `upgrade` is the result of `find_upgrade`.
        `scored_spent_usd` is the `spent_usd` of the existing `scores.json`, or None without that
        file. With `is_observer`, the trigger file is left to the process that is running the study.
        """
        self.plan = plan
        self.upgrade = upgrade
        self._paths = plan.paths
        self._workflow = workflow
        self._scored_spent_usd = scored_spent_usd
        self._run_indices = {run: index for index, run in enumerate(plan.list_runs())}
        self._grader_keys = {task: compute_grader_key(plan, task) for task in plan.tasks}

        # Cached per instance, because Snakemake calls an input function several times per job.
        self._get_current_record = cache(self._load_current_record)
        self._get_published_record = cache(self._load_published_record)
        self._get_selected_attempt = cache(self._find_selected_attempt)

        self.environment_marker = str(get_environment_directory(plan) / "ready.json")
        image_keys = [item.task.image.key for item in plan.tasks.values() if item.task.image]
        self.images_marker = str(
            plan.config.cache_dir / f"images/{compute_digest(image_keys)}.ready"
        )
        self.image_prerequisites = [self.images_marker] if image_keys else []
        references_key = compute_digest(self._grader_keys, plan.config.allowed_hosts)
        self.references_marker = str(
            self._paths.stores_directory / f"references/{references_key}.ready"
        )
        # Jobs read the plan from this snapshot, so that a later edit cannot affect them.
        plan_digest = compute_digest(plan.model_dump_json())
        self.plan_file = self._paths.snakemake_directory / f"plan-{plan_digest}.json"
        if not self.plan_file.exists():
            plan.save(self.plan_file)
        self._trigger_file = self._paths.snakemake_directory / "now"
        if workflow.is_main_process and not (is_observer and self._trigger_file.exists()):
            write_atomic(self._trigger_file, uuid.uuid4().hex)

    @cached_property
    def forced_runs(self) -> set[RunId]:
        """The runs targeted with `--force`. Lazy, as Snakemake sets its targets after the rules."""
        settings = self._workflow.dag_settings
        # Every cluster job is started with --force, so only the main process has the user's flag.
        if not (self._workflow.is_main_process and settings.forcetargets):
            return set()
        targets = {Path(os.path.relpath(target)) for target in settings.targets}
        return {run for run in self._run_indices if self._paths.get_run_record_path(run) in targets}

    @cached_property
    def stale_dataset_files(self) -> list[str]:
        """The dataset files under `results/` that are missing or have an unexpected SHA-256."""
        expected_digests = {
            path: assignment.digests[name]
            for assignment in self.plan.tasks.values()
            for name, path in assignment.data.items()
            if path.is_relative_to(self._paths.results_directory)
        }
        return [
            str(path)
            for path, expected_digest in expected_digests.items()
            if not path.exists() or compute_file_digest(path) != expected_digest
        ]

    def parse_run_id(self, wildcards: Any) -> RunId:
        """Return the run that Snakemake's `wildcards` name. Exit if the plan has no such run."""
        plan = self.plan
        run = RunId(wildcards.task, wildcards.arm, int(wildcards.rep))
        with exit_on_user_error():
            for kind, name, valid_names in (
                ("task", run.task, plan.tasks),
                ("arm", run.arm, plan.arms),
            ):
                if name not in valid_names:
                    suggestion = format_suggestion(name, valid_names)
                    raise UserError(f'{run}: this study has no {kind} "{name}". {suggestion}')
            if run.rep >= plan.config.reps:
                raise UserError(
                    f"{run}: with reps={plan.config.reps}, this study has rep0 to "
                    f"rep{plan.config.reps - 1}."
                )
        return run

    def is_due(self, run: RunId) -> bool:
        """Return whether `run` needs a new attempt: it is forced, or has no intact scorable one."""
        return run in self.forced_runs or not isinstance(self._get_selected_attempt(run), Path)

    def count_finished_runs(self) -> int:
        """Count the runs that are not due and whose `run.json` names the attempt to score."""
        runs = self.plan.list_runs(allocation=find_rep_counts(self.plan))
        return sum(1 for run in runs if self._get_current_record(run))

    def get_run_priority(self, wildcards: Any) -> int:
        """Return the Snakemake priority that makes runs start in the plan's order."""
        return len(self._run_indices) - self._run_indices[self.parse_run_id(wildcards)]

    def list_runs_to_score(self, rep_count: int) -> list[RunId]:
        """Return the runs of the first `rep_count` reps.

        If the `partial` setting is true, omit the runs that need a new attempt. If
        `plan.recorded_scores` is set, nothing is graded, so return an empty list.
        """
        if self.plan.recorded_scores:
            return []
        if self.plan.config.partial:
            return [run for run in self.plan.list_runs(rep_count) if not self.is_due(run)]
        return list_allocated_runs(self.plan, rep_count)

    def resolve_rep_count(self, require_checkpoint: Callable[..., object]) -> int:
        """Return the number of reps to score: `reps`, or fewer if an interim check says to stop.

        `require_checkpoint(rep_count=n)` must raise until the interim check after `n` reps exists.
        Under `adaptive_reps`, this first requires the check that allocates the reps.
        """
        config = self.plan.config
        if self.plan.is_adaptive and not config.partial:
            require_checkpoint(rep_count=1)
        if config.stop_early and not config.partial:
            from skillbench.stats import compute_first_interim_rep_count

            for rep_count in range(compute_first_interim_rep_count(config.reps), config.reps):
                require_checkpoint(rep_count=rep_count)
                check_path = self._paths.get_interim_check_path(rep_count)
                if load_record(InterimCheck, check_path).should_stop:
                    return rep_count
        return config.reps

    def list_job_runs(self, job: Any) -> list[RunId]:
        """Return the runs that count towards the progress in Snakemake's `job`."""
        if job.rule.name == "batch":
            return list(filter(self.is_due, self._list_batch_runs(job.wildcards)))
        return [self.parse_run_id(job.wildcards)] if job.rule.name == "run" else []

    def get_batch_inputs(self, wildcards: Any) -> list[str]:
        """Return the inputs of the rule `batch`: those of its runs and their measurements."""
        inputs = []
        for run in self._list_batch_runs(wildcards):
            run_wildcards = SimpleNamespace(**vars(run))
            inputs += self.get_run_inputs(run_wildcards) + self.get_measure_inputs(run_wildcards)
        if inputs:
            inputs.append(str(self._paths.gate_file))
        return list(dict.fromkeys(inputs))

    def get_run_inputs(self, wildcards: Any) -> list[str]:
        """Return the inputs of the rule `run` for the run that `wildcards` name.

        A stale `run.json` needs only the trigger file. A run that needs a new attempt also needs
        `_prerequisite_files` and, unless it is a gate run, `gate.json`. Exit if its attempt is
        corrupt and not forced, or an upgrade changed its key and `accept_upgrade` is not set.
        """
        run = self.parse_run_id(wildcards)
        if self._get_current_record(run):
            return []
        record_path = self._paths.get_run_record_path(run)
        with exit_on_user_error():
            selection = self._get_selected_attempt(run)
            if isinstance(selection, CorruptAttemptError) and run not in self.forced_runs:
                raise UserError(
                    f"{selection} Or exclude the run with `--config partial=true`, or pay for it "
                    f"again with `--force {record_path}`."
                )
            if self.upgrade and run in self.upgrade.runs and not self.upgrade.is_accepted:
                raise UserError(str(self.upgrade))
        inputs = self._mark_stale(record_path)
        if self.is_due(run):
            inputs += self._prerequisite_files
            if not self.plan.is_screen and run not in self.plan.list_gate_runs():
                inputs.append(str(self._paths.gate_file))
        return inputs

    def get_measure_inputs(self, wildcards: Any) -> list[str]:
        """Return the inputs of the rule `measure` for the run that `wildcards` name.

        For a stale measurement, they are the trigger file and `_prerequisite_files`; the rule
        itself lists `run.json`. Exit if the measurement is stale and the run's files were pruned.
        """
        run = self.parse_run_id(wildcards)
        grader_key = self._grader_keys[run.task]
        measurement_path = self._paths.get_measurement_path(run)
        if record := self._get_current_record(run):
            stored_key = load_unvalidated_record(MeasurementRecord, measurement_path).get("key")
            if stored_key == compute_measurement_key(grader_key, record["attempt"]):
                return []
        if not self.is_due(run) and is_unmeasurable_after_pruning(self.plan, run, grader_key):
            sys.exit(
                f"skillbench: {run} has no measurement by the current grader, and its large files "
                "were pruned. To report its recorded scores, add `--config partial=true`. To pay "
                "for new runs, set `confirm` to a new name."
            )
        return [*self._mark_stale(measurement_path), *self._prerequisite_files]

    def get_summary_inputs(self, output_path: Path, runs: Iterable[RunId]) -> list[str]:
        """Return a list of the trigger file if `output_path`, an aggregate of `runs`, is stale.

        It is stale if `compute_fingerprint` has a new result for the plan and the selected attempts
        or, for `scores.json`, if the ledger's spend has changed.
        """
        attempt_directories = self._recorded_attempt_directories or [
            (self._get_current_record(run) or {}).get("folder", "") for run in runs
        ]
        expected_fingerprint = compute_fingerprint(self.plan, attempt_directories)
        is_current = read_fingerprint(output_path) == expected_fingerprint
        if is_current and output_path == self._paths.scores_file:
            # Merging another store into this one changes the spend, and maybe no selected attempt.
            with exit_on_user_error():
                is_current = self._scored_spent_usd == get_ledger(self.plan).get_spent_usd()
        return [] if is_current else self._mark_stale(output_path)

    def get_environment_inputs(self, wildcards: Any) -> list[str]:
        """Return the trigger file if the agent's environment has to be built."""
        if is_environment_built(get_environment_directory(self.plan)):
            return []
        return self._mark_stale(Path(self.environment_marker))

    def get_images_inputs(self, wildcards: Any) -> list[str]:
        """Return the trigger file if the image of a task has to be built."""
        return self._mark_stale(Path(self.images_marker)) if list_unbuilt_tasks(self.plan) else []

    def get_dataset_inputs(self, wildcards: Any) -> list[str]:
        """Return the trigger file if the dataset file that `wildcards` name is stale."""
        path = self._paths.datasets_directory / wildcards.dataset / wildcards.name
        return self._mark_stale(path) if str(path) in self.stale_dataset_files else []

    def _list_batch_runs(self, wildcards: Any) -> list[RunId]:
        """Return the runs of the `batch` job that `wildcards` name."""
        return self.plan.exclude_gate_runs(list_allocated_runs(self.plan, int(wildcards.rep_count)))

    @cached_property
    def _prerequisite_files(self) -> list[str]:
        """The environment, images, references and datasets, needed to execute or measure a run."""
        return [
            self.environment_marker,
            *self.image_prerequisites,
            self.references_marker,
            *self.stale_dataset_files,
        ]

    @cached_property
    def _recorded_attempt_directories(self) -> list[str]:
        """The directories of the intact attempts in `plan.recorded_scores`, if that is set.

        The first access prints a warning about runs that are corrupt or were never scored.
        """
        if not self.plan.recorded_scores:
            return []
        with exit_on_user_error():
            scores = load_recorded_scores(self.plan, print_errors=True)
        records = [scored_run.run for scored_run in scores.runs]
        if records and self.upgrade:
            unscored_runs = self.upgrade.runs - {record.run_id for record in records}
            if unscored_runs:
                print(
                    f"skillbench: {len(unscored_runs)} run(s), such as "
                    f"{min(map(str, unscored_runs))}, are not among the recorded scores.",
                    file=sys.stderr,
                )
        return [str(record.directory) for record in records]

    def _load_published_record(self, run: RunId) -> dict[str, Any]:
        """Return the `run.json` of `run` as plain JSON, which is empty if missing or corrupt."""
        return load_unvalidated_record(RunRecord, self._paths.get_run_record_path(run))

    def _load_current_record(self, run: RunId) -> dict[str, Any] | None:
        """Return the `run.json` of `run` as plain JSON, if it names the attempt to score.

        Return None if it does not, or if `run` needs a new attempt.
        """
        if self.is_due(run):
            return None
        record = self._get_published_record(run)
        published_directory = self._paths.results_directory / record.get("folder", "")
        return record if published_directory == self._get_selected_attempt(run) else None

    def _find_selected_attempt(self, run: RunId) -> Path | CorruptAttemptError | None:
        """Return the directory of the attempt to score for `run`, or None if there is none.

        Return, rather than raise, an error if that attempt is corrupt. Unless the `partial` setting
        is true, do the same if the attempt that `run.json` names has been deleted. Exit on any
        other `UserError` or `OSError`.
        """
        is_partial = self.plan.config.partial
        with exit_on_user_error():
            try:
                selected_directory = RunAttempts.from_plan(self.plan, run).get_selected_directory()
            except CorruptAttemptError as error:
                if is_partial:
                    print(f"skillbench: {error}", file=sys.stderr)
                return error
        record = self._get_published_record(run)
        if record.get("key") == self.plan.get_run_key(run) and not is_partial:
            published_directory = self._paths.results_directory / record.get("folder", "")
            if published_directory != selected_directory and not published_directory.exists():
                return CorruptAttemptError(published_directory, "missing")
        return selected_directory

    def _mark_stale(self, output_path: Path) -> list[str]:
        """Return a list of the trigger file, an input that makes Snakemake rebuild `output_path`.

        If `output_path` has a modification time in the future, reset that to the epoch.
        """
        # A copy or another machine's clock can give a future mtime, which would look current.
        if output_path.exists() and output_path.stat().st_mtime > time.time() + 1:
            os.utime(output_path, (0, 0))
        return [str(self._trigger_file)]
