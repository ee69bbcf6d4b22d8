"""Fixtures that create, fit and grade PyMC tasks."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from skillbench.cli.score import read_submission
from skillbench.graders.base import GradingEnvironment, Submission
from skillbench.graders.registry import create_grader
from skillbench.sandbox.bubblewrap import BubblewrapSandbox
from skillbench.sandbox.python import PythonEnvironment
from skillbench.tasks.readers.directory import read_task_directory

LAPLACE_SCRIPT = Path(__file__).with_name("laplace.py")


@pytest.fixture(scope="session")
def environment(require_program, tmp_path_factory):
    require_program("bwrap")
    return GradingEnvironment(
        PythonEnvironment.from_current_interpreter(),
        BubblewrapSandbox(),
        True,
        tmp_path_factory.mktemp("references"),
    )


@pytest.fixture(scope="session")
def fit_model(tmp_path_factory):
    """A function that runs a script with a Laplace approximation, and returns its directory."""

    def run_script(code, task):
        directory = tmp_path_factory.mktemp("fit")
        (directory / "model.py").write_text(code)
        Submission(directory, ()).copy_files(task.list_inputs({}), directory)
        variables = {"PYTENSOR_FLAGS": "mode=FAST_COMPILE,cxx=", "OPENBLAS_NUM_THREADS": "1"}
        command = [sys.executable, LAPLACE_SCRIPT]
        subprocess.run(command, cwd=directory, env=os.environ | variables, check=True)
        return directory

    return run_script


@pytest.fixture(scope="session")
def grade_directory(environment):
    """A function that measures and grades a directory as a study does, and returns the score."""

    def measure_and_grade(directory, task, **environment_overrides):
        grader = create_grader(task)
        inputs = task.list_inputs({})
        submission = read_submission(directory, inputs)
        result = grader.measure(submission, inputs, replace(environment, **environment_overrides))
        return grader.grade(submission, result.values, ())

    return measure_and_grade


@pytest.fixture
def create_task(tmp_path):
    """A function that creates a task from file contents: `rubric_yaml="..."`, or None to omit."""
    directory = tmp_path / "data/tasks/custom"
    directory.mkdir(parents=True)

    def write_task(**contents):
        defaults = {"prompt_md": "Fit it.", "rubric_yaml": "steps: [Good.]"}
        for name, text in (defaults | contents).items():
            if text is not None:
                (directory / name.replace("_", ".")).write_text(text)
        return read_task_directory(directory)

    return write_task
