"""Build the agent's Python environment, and the warm compile cache of which each run gets a copy.

An environment directory contains `venv/`, `home/` (the cache), `warm_up.log` and `ready.json`,
which is written last.
"""

import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from skillbench.errors import UserError
from skillbench.files import compute_digest
from skillbench.locks import lock_file
from skillbench.paths import SHIPPED_DIRECTORY
from skillbench.records import Record
from skillbench.sandbox.base import Sandbox, SandboxSpec
from skillbench.sandbox.process import run_sandboxed
from skillbench.sandbox.python import MONITOR_PTH_NAME, MONITOR_PTH_TEXT, PythonEnvironment
from skillbench.store.migrations import load_record
from skillbench.study.pins import PYTHON_VERSION, read_pins, run_uv

MANIFEST_FILE = "ready.json"
WARM_UP_SCRIPT = SHIPPED_DIRECTORY / "envs/warm_up.py"
# Increment when the warm-up script compiles other models, or a build adds other files, so that
# environments are rebuilt.
WARM_UP_VERSION = 2
WARM_UP_TIMEOUT_SECONDS = 1800


class EnvironmentManifest(Record):
    """`ready.json`, which marks a completed build and lists the installed versions."""

    versions: dict[str, str]


def compute_environment_key(pins_path: Path) -> str:
    """Return a hash of the pinned requirements, Python's minor version and `WARM_UP_VERSION`."""
    return compute_digest(read_pins(pins_path), PYTHON_VERSION, WARM_UP_VERSION)


def build_environment(pins_path: Path, output_directory: Path, sandbox: Sandbox) -> None:
    """Install the requirements file `pins_path` in `output_directory`, unless it is already built.

    If it includes PyMC, warm the compile cache in `sandbox`. `build.lock` serializes concurrent
    calls. Raise `UserError` if the installation or the warm-up fails.
    """
    output_directory = output_directory.absolute()
    if is_environment_built(output_directory):
        return
    with lock_file(output_directory / "build.lock"):
        if is_environment_built(output_directory):
            return
        _remove_previous_build(output_directory)
        # A killed build's children may still be writing, so each build has a separate directory.
        staging_directory = Path(tempfile.mkdtemp(prefix="unfinished-", dir=output_directory))
        venv_directory = staging_directory / "venv"
        scratch_directory = staging_directory / "scratch"
        try:
            versions = _install_packages(pins_path, venv_directory)
            (scratch_directory / "home").mkdir(parents=True)
            if "pymc" in versions:
                python = PythonEnvironment.from_venv(venv_directory)
                spec = SandboxSpec(scratch_directory, python, sandbox)
                _warm_compile_cache(spec, pins_path, output_directory / "warm_up.log")
            for directory in (venv_directory, scratch_directory / "home"):
                directory.rename(output_directory / directory.name)
        finally:
            shutil.rmtree(staging_directory, ignore_errors=True)
        EnvironmentManifest(versions=versions).save(output_directory / MANIFEST_FILE)


def read_versions(environment_directory: Path) -> dict[str, str]:
    """Return the versions of Python and of every installed package, by lower-case name."""
    return load_record(EnvironmentManifest, environment_directory / MANIFEST_FILE).versions


def copy_compile_cache(environment_directory: Path, spec: SandboxSpec) -> None:
    """Copy the warm compile cache to the home directory of `spec`, where libraries look for it."""
    # Copies, not links: what one run writes must not reach another.
    shutil.copytree(environment_directory / "home", spec.home, dirs_exist_ok=True)


def is_environment_built(environment_directory: Path) -> bool:
    """Return whether the build in `environment_directory` completed and its interpreter exists."""
    # The interpreter is a symbolic link, which dangles once the base Python is uninstalled.
    interpreter = environment_directory / "venv/bin/python"
    return (environment_directory / MANIFEST_FILE).exists() and interpreter.exists()


def _remove_previous_build(environment_directory: Path) -> None:
    """Delete the manifest, the virtual environment, the cache and any staging directories."""
    (environment_directory / MANIFEST_FILE).unlink(missing_ok=True)
    for name in ("venv", "home"):
        shutil.rmtree(environment_directory / name, ignore_errors=True)
    for staging_directory in environment_directory.glob("unfinished-*"):
        shutil.rmtree(staging_directory, ignore_errors=True)


def _install_packages(pins_path: Path, venv_directory: Path) -> dict[str, str]:
    """Install the pinned packages in a new relocatable venv, and return the versions by name."""
    from importlib.metadata import distributions

    interpreter = venv_directory / "bin/python"
    base_interpreter = Path(sys.executable).resolve()
    error_prefix = f"{pins_path}: could not install the agent's environment"
    venv_options = ("--relocatable", "--no-project", "--python", base_interpreter)
    run_uv("venv", *venv_options, venv_directory, error_prefix=error_prefix)
    # Never symbolic links, whatever the user's settings: uv's cache is not in the sandbox.
    install_options = ("--link-mode=hardlink", "--python", interpreter, "-r", pins_path.absolute())
    run_uv("pip", "install", *install_options, error_prefix=error_prefix)
    (site_packages,) = venv_directory.glob("lib/python*/site-packages")
    (site_packages / MONITOR_PTH_NAME).write_text(MONITOR_PTH_TEXT)
    _compile_bytecode(venv_directory, site_packages)
    package_versions = {
        re.sub(r"[-_.]+", "-", package.name).lower(): package.version
        for package in distributions(path=[str(site_packages)])
    }
    return {"python": platform.python_version(), **dict(sorted(package_versions.items()))}


def _compile_bytecode(venv_directory: Path, site_packages: Path) -> None:
    """Compile the modules in `site_packages`, except tests.

    Runs cannot write bytecode, so they would otherwise compile every import again.
    """
    # Unchecked bytecode stays valid when copying changes the files' modification times.
    options = ["-qq", "-j0", "--invalidation-mode=unchecked-hash", "-s", str(venv_directory)]
    options += ["-x", f"^{re.escape(str(site_packages))}/.*/tests/"]
    # Failures are ignored, because a file that does not compile is never imported.
    subprocess.run(
        [venv_directory / "bin/python", "-I", "-m", "compileall", *options, site_packages],
        capture_output=True,
        check=False,
    )


def _warm_compile_cache(spec: SandboxSpec, pins_path: Path, log_path: Path) -> None:
    """Run the warm-up script under `spec`, and write its output to `log_path`.

    Raise a `UserError` that names `pins_path` if the script fails.
    """
    shutil.copy(WARM_UP_SCRIPT, spec.workspace)
    command = [spec.executable, WARM_UP_SCRIPT.name]
    result = run_sandboxed(spec, command, timeout_seconds=WARM_UP_TIMEOUT_SECONDS)
    log_path.write_text(result.output)
    if result.exit_code == 0:
        return
    if result.exceeded_limit:
        cause = f"out of {result.exceeded_limit}"
    elif result.exit_code is None:
        cause = f"timed out after {WARM_UP_TIMEOUT_SECONDS} seconds"
    else:
        cause = result.output.strip().rpartition("\n")[2]
    raise UserError(
        f"{pins_path}: these packages cannot fit and save a small PyMC model ({cause}). "
        f"See {log_path}."
    )
