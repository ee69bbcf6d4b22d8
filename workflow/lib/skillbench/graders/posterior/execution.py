"""Run the modules of `sandbox_scripts`, and reference solutions, each in a separate sandbox."""

import json
import shutil
import signal
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from pydantic import ValidationError

from skillbench.graders.base import GradingEnvironment, Submission
from skillbench.graders.posterior.records import Measurement, ReplayResult
from skillbench.graders.posterior.script import ScriptIndex
from skillbench.graders.posterior.sources import RESULTS_FILE, SCRIPT_FILE
from skillbench.sandbox.base import SandboxSpec
from skillbench.sandbox.process import ProcessResult, run_sandboxed
from skillbench.sandbox.python import PythonEnvironment
from skillbench.sandbox.scratch import open_scratch_directory
from skillbench.tasks.task import Task

SCRIPTS_PACKAGE = "sandbox_scripts"
REPLAY_TIMEOUT_SECONDS = 240
DIAGNOSIS_TIMEOUT_SECONDS = 1200
REFERENCE_TIMEOUT_SECONDS = 1800
MAX_RESULTS_BYTES = 4_000_000_000
MAX_RESTORED_FILE_BYTES = 100_000_000
MAX_REPLAY_RESULT_BYTES = 10_000_000
# The signals with which the HDF5 library crashes on a corrupt file.
CRASH_EXIT_CODES = {-signal.SIGSEGV, -signal.SIGABRT, -signal.SIGBUS, -signal.SIGFPE}


class SandboxScriptError(Exception):
    """A sandboxed script gave no result. The message is a clause: "it ended with exit code 1"."""

    def __init__(self, result: ProcessResult, timeout_seconds: float, detail: str = "") -> None:
        self.timed_out = result.exit_code is None and not result.exceeded_limit
        if result.exceeded_limit:
            reason = f"it exceeded its {result.exceeded_limit} limit"
        elif self.timed_out:
            reason = f"it exceeded its timeout of {timeout_seconds:g} seconds"
        else:
            reason = f"it ended with exit code {result.exit_code}"
        super().__init__(f"{reason} ({detail})" if detail else reason)


@contextmanager
def _prepare_sandbox(
    environment: GradingEnvironment, python: PythonEnvironment, **shared_paths: Path
) -> Iterator[SandboxSpec]:
    """Yield a spec for a temporary sandbox with `shared_paths` and `sandbox_scripts` read-only.

    Each keyword of `shared_paths` is a mount name. `sandbox_scripts` is under the mount "code".
    """
    with open_scratch_directory() as root:
        # The package is copied so that the import path contains nothing else.
        shutil.copytree(
            Path(__file__).with_name(SCRIPTS_PACKAGE),
            root / "code" / SCRIPTS_PACKAGE,
            ignore=shutil.ignore_patterns("__pycache__"),
        )
        (root / "scratch").mkdir()
        shared_paths["code"] = root / "code"
        yield SandboxSpec(
            root / "scratch", python, environment.sandbox, shared_paths, environment.hidden_paths
        )


def _run_sandbox_script(
    spec: SandboxSpec,
    module: str,
    arguments: Sequence[str],
    timeout_seconds: float,
    **variables: str,
) -> ProcessResult:
    """Run `module` of `sandbox_scripts` with the additional environment `variables`.

    Raise RuntimeError if it exits before printing its start marker.
    """
    command = [spec.executable, "-m", f"{SCRIPTS_PACKAGE}.{module}", *arguments]
    variables |= {"PYTHONPATH": spec.get_mount_path("code"), "PYTHONHASHSEED": "0"}
    result = run_sandboxed(spec, command, timeout_seconds=timeout_seconds, variables=variables)
    # An exit before the marker is an error of the grader, and must not lower the score.
    with (spec.scratch / "output").open("rb") as output:
        has_started = b"skillbench: started" in output.read(100_000)
    if not has_started and result.exit_code is not None:
        raise RuntimeError(f"The grader's {module} script did not start:\n{result.output}")
    return result


def run_replay(
    submission: Submission,
    script: ScriptIndex,
    inputs: Mapping[str, Path],
    environment: GradingEnvironment,
) -> ReplayResult:
    """Run `model.py` with its sampler intercepted, and compare its model with the stored draws.

    Raise SandboxScriptError if the replay writes no valid result, and RuntimeError if the grader's
    replay script does not start.
    """
    # NetCDF files are omitted, so that a script that would reload saved draws samples instead.
    files = [
        name
        for name in submission.files
        if not name.endswith(".nc")
        and (submission.directory / name).stat().st_size <= MAX_RESTORED_FILE_BYTES
    ]
    options = {
        "imports_nutpie": script.imports_library("nutpie"),
        "samples_once": script.samples_once,
        "has_nondeterministic_order": script.has_nondeterministic_order,
    }
    results_path = submission.directory / RESULTS_FILE
    with _prepare_sandbox(environment, environment.python, stored=results_path) as spec:
        replace(submission, files=files).copy_files(inputs, spec.workspace)
        arguments = [
            spec.get_mount_path("stored"),
            spec.get_variables()["HOME"],
            json.dumps(options),
        ]
        # PYTHONSAFEPATH prevents a module of the submission from shadowing one of the grader's.
        variables = {"PYTENSOR_FLAGS": "mode=FAST_COMPILE,cxx=", "PYTHONSAFEPATH": "1"}
        result = _run_sandbox_script(spec, "replay", arguments, REPLAY_TIMEOUT_SECONDS, **variables)
        path = spec.home / "replay.json"
        if path.is_symlink() or not path.is_file() or path.stat().st_size > MAX_REPLAY_RESULT_BYTES:
            raise SandboxScriptError(result, REPLAY_TIMEOUT_SECONDS)
        try:
            return ReplayResult.model_validate_json(path.read_bytes())
        except ValidationError:
            raise SandboxScriptError(result, REPLAY_TIMEOUT_SECONDS) from None


def run_diagnosis(
    results_path: Path, task: Task, environment: GradingEnvironment, *, include_observed: bool
) -> Measurement:
    """Measure the diagnostics, contents and answers of the file `results_path` in the sandbox.

    `include_observed` adds the observed data, for a task whose data is in its prompt. An unusable
    file is reported in `results_error`; an error in the diagnosis script itself raises
    RuntimeError.
    """
    size_bytes = results_path.stat().st_size
    if size_bytes == 0:
        return Measurement(has_results=True, results_error="results.nc is empty")
    if size_bytes > MAX_RESULTS_BYTES:
        message = f"results.nc is over the limit of {MAX_RESULTS_BYTES:,} bytes"
        return Measurement(has_results=True, results_error=message)
    with _prepare_sandbox(
        environment, PythonEnvironment.from_current_interpreter(), stored=results_path
    ) as spec:
        arguments = [spec.get_mount_path("stored"), str(include_observed), *task.answers]
        result = _run_sandbox_script(spec, "diagnose", arguments, DIAGNOSIS_TIMEOUT_SECONDS)
        if result.exit_code == 0:
            diagnosis = json.loads((spec.workspace / "diagnosis.json").read_text())
            return Measurement(has_results=True, **diagnosis)
    if result.exit_code in CRASH_EXIT_CODES or result.exit_code is None or result.exceeded_limit:
        error = SandboxScriptError(result, DIAGNOSIS_TIMEOUT_SECONDS)
        message = f"results.nc cannot be read: {error}"
        return Measurement(has_results=True, results_error=message, timed_out=error.timed_out)
    raise RuntimeError(f"The grader's diagnose script failed on {results_path}:\n{result.output}")


@contextmanager
def execute_script(
    script_path: Path, inputs: Mapping[str, Path], environment: GradingEnvironment
) -> Iterator[Path]:
    """Run `script_path` as `model.py` with its real sampler, and yield its temporary workspace.

    Raise SandboxScriptError unless it exits with code 0.
    """
    with _prepare_sandbox(environment, environment.python) as spec:
        files = {**inputs, SCRIPT_FILE: script_path}
        Submission(script_path.parent, ()).copy_files(files, spec.workspace)
        result = run_sandboxed(
            spec, [spec.executable, SCRIPT_FILE], timeout_seconds=REFERENCE_TIMEOUT_SECONDS
        )
        if result.exit_code != 0:
            last_line = result.output.strip().rpartition("\n")[2][:200]
            raise SandboxScriptError(result, REFERENCE_TIMEOUT_SECONDS, last_line)
        yield spec.workspace
