from pathlib import Path

import pytest

from skillbench.graders.base import GradingEnvironment
from skillbench.sandbox.python import PythonEnvironment
from skillbench.sandbox.registry import create_sandbox
from skillbench.tasks.readers.directory import read_task_directory
from support.command_tasks import TaskDriver, write_text_files


@pytest.fixture
def create_driver(tmp_path, require_program, minimal_environment):
    """A function that writes a task with `test_script`, and returns its `TaskDriver`."""
    require_program("bwrap")

    def write_task(test_script, solution=None, files=(), *, sandbox_name="bubblewrap"):
        if "pytest" in test_script:
            python = PythonEnvironment.from_current_interpreter()
            test_script = f"export PYTEST_DISABLE_PLUGIN_AUTOLOAD=1\n{test_script}"
        else:
            [venv_directory] = Path(minimal_environment["cache_dir"]).glob("envs/*/venv")
            python = PythonEnvironment.from_venv(venv_directory)
        all_files = {"prompt.md": "Write calc.", "tests/test.sh": test_script, "data/in.txt": "7"}
        if solution is not None:
            all_files["solution/solve.sh"] = solution
        write_text_files(tmp_path / "task", all_files | dict(files))
        environment = GradingEnvironment(python, create_sandbox(sandbox_name), True, tmp_path)
        return TaskDriver(read_task_directory(tmp_path / "task"), environment, tmp_path)

    return write_task
