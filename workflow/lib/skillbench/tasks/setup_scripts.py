"""Run a task's setup script once in the sandbox, and cache the workspace that it creates."""

import shutil
from pathlib import Path

from skillbench.errors import UserError
from skillbench.locks import lock_file
from skillbench.sandbox.base import SandboxSpec
from skillbench.sandbox.process import run_sandboxed
from skillbench.sandbox.python import PythonEnvironment
from skillbench.sandbox.registry import select_available_sandbox
from skillbench.sandbox.scratch import open_scratch_directory, remove_scratch_directory
from skillbench.text import format_single_line

SETUP_TIMEOUT_SECONDS = 120
SOURCE_MOUNT = "source"
MAX_OUTPUT_CHARACTERS = 200
# The sandbox has no git configuration, without which a commit fails.
GIT_VARIABLES = {
    "GIT_CONFIG_COUNT": "2",
    "GIT_CONFIG_KEY_0": "user.name",
    "GIT_CONFIG_VALUE_0": "user",
    "GIT_CONFIG_KEY_1": "user.email",
    "GIT_CONFIG_VALUE_1": "user@example.com",
}


def get_or_create_workspace(
    script: Path, source_root: Path, output_directory: Path, sandbox_name: str
) -> None:
    """Make `output_directory` hold what the Bash `script` leaves in an empty workspace.

    Do nothing if it exists. The script can read `source_root`, which contains it. Raise `UserError`
    if it fails, or if the sandbox `sandbox_name` is unavailable.
    """
    with lock_file(output_directory.with_suffix(".lock")):
        if output_directory.exists():
            return
        sandbox, unavailable_reason = select_available_sandbox(sandbox_name)
        if unavailable_reason:
            raise UserError(f"{script.name} needs a sandbox, but {unavailable_reason}")
        with open_scratch_directory() as scratch:
            python = PythonEnvironment.from_current_interpreter()
            spec = SandboxSpec(scratch, python, sandbox, {SOURCE_MOUNT: source_root})
            script_path = f"{spec.get_mount_path(SOURCE_MOUNT)}/{script.relative_to(source_root)}"
            result = run_sandboxed(
                spec,
                ["bash", script_path],
                timeout_seconds=SETUP_TIMEOUT_SECONDS,
                variables=GIT_VARIABLES,
            )
            if result.exit_code != 0:
                ending = "timed out" if result.exit_code is None else "failed"
                output = format_single_line(result.output)[-MAX_OUTPUT_CHARACTERS:]
                raise UserError(f"{script.name} {ending} in the sandbox: {output or 'no output'}")
            partial_directory = output_directory.with_suffix(".partial")
            remove_scratch_directory(partial_directory)
            shutil.move(spec.workspace, partial_directory)
            _check_links(partial_directory, script)
            partial_directory.rename(output_directory)


def _check_links(workspace: Path, script: Path) -> None:
    """Raise `UserError` if a link leaves `workspace`: as an input it would copy a host file."""
    root = workspace.resolve()
    for parent, _, names in root.walk():
        for path in (parent / name for name in names):
            if path.is_file() and not path.resolve().is_relative_to(root):
                raise UserError(f"{script.name} links {path.name} to a file outside the workspace")
