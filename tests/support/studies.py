"""Drive small paid studies through the command line, against a test's fake API server."""

import base64
import io
import json
import os
import subprocess
import sys
import time
import zlib
from functools import cache
from pathlib import Path

import yaml

from skillbench.runner.environment import build_environment, compute_environment_key
from skillbench.sandbox.none import NoSandbox
from support.fake_api import API_KEY, SKILL_TEXT, create_bash_call, create_script

SKILLBENCH = [str(Path(sys.executable).with_name("skillbench"))]


def build_minimal_environment(cache_directory):
    """Build an agent environment without packages, and return the settings that select it."""
    pin_file = cache_directory / "pins.txt"
    pin_file.write_text("# nothing\n")
    output_directory = cache_directory / "envs" / compute_environment_key(pin_file)
    build_environment(pin_file, output_directory, sandbox=NoSandbox())
    return {"agent_env": str(pin_file), "cache_dir": str(cache_directory)}


@cache
def _encode_posterior_file():
    """Return a small netCDF posterior, compressed with zlib and encoded as base64."""
    import numpy as np
    import xarray as xr

    draws = np.random.default_rng(0).normal(size=(4, 250)).astype("float32")
    groups = {
        "posterior": xr.Dataset({"mu": (("chain", "draw"), draws)}),
        "sample_stats": xr.Dataset({"diverging": (("chain", "draw"), draws > 99)}),
    }
    buffer = io.BytesIO()
    xr.DataTree.from_dict(groups).to_netcdf(buffer, engine="h5netcdf")
    return base64.b64encode(zlib.compress(buffer.getvalue())).decode()


def create_submission_call(code="import pymc as pm\n", *, next_command="true"):
    """Return a Bash call that writes `code` to model.py and a fixed posterior to results.nc."""
    decompress_code = (
        "import sys, zlib; sys.stdout.buffer.write(zlib.decompress(sys.stdin.buffer.read()))"
    )
    return create_bash_call(
        f"cat > model.py <<'END'\n{code}\nEND\n"
        f"echo {_encode_posterior_file()} | base64 -d | python -c '{decompress_code}' "
        f"> results.nc; {next_command}"
    )


class StudyDriver:
    """Runs `skillbench` as a subprocess in the study `directory`, with `api` as its model."""

    def __init__(self, directory, api):
        self.directory = directory
        self.api = api
        self.last_output = ""
        api.agent = create_script(create_submission_call())

    @classmethod
    def from_config(cls, directory, api, environment_settings, task_count=1, **config):
        """Write a paid study with a skill, the tasks U1, U2, ... and the settings `config`."""
        study = cls(directory, api)
        task_ids = []
        for number in range(1, task_count + 1):
            task_ids.append(f"U{number}")
            task_path = f"data/tasks/U{number}"
            study.write_file(f"{task_path}/prompt.md", f"Estimate the mean of sample {number}.")
            study.write_file(f"{task_path}/rubric.yaml", "steps: [It estimates a mean.]\n")
            study.write_file(f"{task_path}/data/sample.csv", f"x\n{number}\n")
        study.write_file("SKILL.md", SKILL_TEXT)
        defaults = {"agent": "claude", "skill": "SKILL.md", "tasks": task_ids, "api_retries": 0}
        settings = defaults | environment_settings | config
        study.write_file("config.yaml", yaml.safe_dump(settings, sort_keys=False))
        return study

    def write_file(self, relative_path, text):
        path = self.directory / relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def read_file(self, relative_path):
        return (self.directory / relative_path).read_text()

    def read_result_json(self, relative_path):
        """Parse the JSON file at `relative_path` under `results/`."""
        return json.loads(self.read_file(f"results/{relative_path}"))

    def read_logs(self):
        """Return the path and text of every nonempty job log, as one string."""
        logs = {path: path.read_text() for path in self.directory.glob("results/logs/**/*.log")}
        return "".join(f"\n{path}:\n{text}" for path, text in logs.items() if text)

    def build_variables(self, **overrides):
        """Return environment variables that select the fake API. An override of None unsets one."""
        api_variables = {
            "ANTHROPIC_BASE_URL": self.api.url,
            "ANTHROPIC_API_KEY": API_KEY,
            "CLAUDE_CODE_OAUTH_TOKEN": None,
        }
        variables = os.environ | api_variables | overrides
        return {name: value for name, value in variables.items() if value is not None}

    def run_command(self, *arguments, expect_success=True, **variables):
        """Run `skillbench` with `arguments`, assert on its exit code, and return its output."""
        result = subprocess.run(
            [*SKILLBENCH, *arguments],
            cwd=self.directory,
            env=self.build_variables(**variables),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        assert (result.returncode == 0) is expect_success, result.stdout + self.read_logs()
        return result.stdout

    def run_workflow(self, *arguments, **options):
        """Run `skillbench run` on two cores, and return its output, also kept as `last_output`."""
        self.last_output = self.run_command("run", "--cores", "2", *arguments, **options)
        return self.last_output

    def run_and_list_paid_runs(self, *arguments, **options):
        """Run the workflow, and return the first API request of each run that it paid for."""
        earlier_run_count = len(self.api.first_requests)
        self.run_workflow(*arguments, **options)
        return self.api.first_requests[earlier_run_count:]


def wait_until(condition, timeout_seconds=120):
    """Poll `condition` until its result is true, and return that. Fail after `timeout_seconds`."""
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out after {timeout_seconds} s"
        time.sleep(0.05)
    return result


def has_skill(request):
    """Return whether the API request `request` contains the test skill's text."""
    return "simulate from the prior" in json.dumps(request)
