"""The Containerfile, run with the dev container's options.

SKILLBENCH_TEST_BASE names the base image, and SKILLBENCH_TEST_PODMAN holds any options that
`podman build` and `podman run` need on this machine.
"""

import json
import os
import shlex
import subprocess

import pytest

from skillbench.paths import SHIPPED_DIRECTORY
from skillbench.workflow.outputs import compute_source_digests

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("container")]
IMAGE = "localhost/skillbench-test"
CONTAINER_TESTS = (
    "tests/sandbox/test_isolation.py",
    "tests/sandbox/test_machines.py::test_paid_study_runs_sandboxed_end_to_end",
)


def run_podman(subcommand, *arguments):
    """Return the exit code and the output of a Podman command."""
    machine_options = shlex.split(os.environ.get("SKILLBENCH_TEST_PODMAN", ""))
    command = ["podman", subcommand, *machine_options, *arguments]
    result = subprocess.run(command, capture_output=True, text=True)
    return result.returncode, result.stdout + result.stderr


@pytest.fixture(scope="module")
def image(require_program):
    require_program("podman")
    if not (base_image := os.environ.get("SKILLBENCH_TEST_BASE")):
        pytest.skip("SKILLBENCH_TEST_BASE is not set")
    arguments = (
        f"--build-arg=BASE={base_image}",
        "--build-arg=PINS=envs/dev.txt",
        "--network=host",
    )
    exit_code, output = run_podman("build", *arguments, f"--tag={IMAGE}", SHIPPED_DIRECTORY)
    assert exit_code == 0, output
    return IMAGE


def read_devcontainer_options():
    config_path = SHIPPED_DIRECTORY / ".devcontainer/devcontainer.json"
    options = json.loads(config_path.read_text())["runArgs"]
    return [option.replace("${localWorkspaceFolder}", str(SHIPPED_DIRECTORY)) for option in options]


def test_isolation_tests_and_paid_study_pass_in_container(image):
    mounts = [
        f"--volume={SHIPPED_DIRECTORY / name}:/study/{name}:ro"
        for name in ("tests", "pyproject.toml")
    ]
    command = ("pytest", "-q", "-m", "", "-p", "no:cacheprovider", *CONTAINER_TESTS)
    options = ("--rm", "--network=none", "--env=CI=true", *mounts, *read_devcontainer_options())
    exit_code, output = run_podman("run", *options, image, *command)
    assert (exit_code, "skipped" in output) == (0, False), output


def test_image_contains_current_source(image):
    code = "from skillbench.workflow import outputs; print(*outputs.compute_source_digests())"
    _, output = run_podman("run", "--rm", "--network=none", image, "python", "-c", code)
    assert set(compute_source_digests()) <= set(output.split())


def test_sandbox_error_mentions_missing_container_options(image):
    code = "from skillbench.sandbox.bubblewrap import probe_bubblewrap; print(probe_bubblewrap())"
    _, output = run_podman("run", "--rm", "--network=none", image, "python", "-c", code)
    assert "start this container with the options that it needs" in output
