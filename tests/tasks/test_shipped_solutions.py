"""Sample and audit every shipped solution script. Run with `-m slow`."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from skillbench.paths import SHIPPED_DIRECTORY
from skillbench.tasks.catalog import load_task
from skillbench.tasks.dataset_preparation import prepare_dataset
from skillbench.tasks.datasets import get_simulated_data_path, load_dataset

pytestmark = pytest.mark.slow

TASKS_DIRECTORY = SHIPPED_DIRECTORY / "data/tasks"
SKILLBENCH_EXECUTABLE = Path(sys.executable).with_name("skillbench")
SOUND_SCRIPTS = [(path.parent.name, path) for path in sorted(TASKS_DIRECTORY.glob("*/re*.py"))]
FLAWED_SCRIPTS = [
    (path.parents[1].name, path) for path in sorted(TASKS_DIRECTORY.glob("*/flawed/*.py"))
]
# These scripts have the correct model. Their defect appears in the diagnostics, not as a finding.
UNCONVERGED_SCRIPT_NAMES = {"centred_funnel", "unmixed_walk", "label_switching"}


def build_parameters(cases):
    """Return each case with offline data, and with published data too if its task has a dataset."""
    parameters = []
    for task_id, script in cases:
        test_id = f"{task_id}-{script.stem}"
        parameters.append(pytest.param(task_id, script, False, id=test_id))
        if load_task(task_id).datasets:
            parameters.append(pytest.param(task_id, script, True, id=f"{test_id}-published"))
    return parameters


@pytest.fixture
def score_script(request, tmp_path, require_program):
    require_program("bwrap")

    def sample_and_score_script(task_id, script, use_published_data):
        task = load_task(task_id)
        if task.data_files:
            shutil.copytree(task.directory / "data", tmp_path / "data")
        (tmp_path / "data").mkdir(exist_ok=True)
        for name in task.datasets:
            dataset = load_dataset(name)
            shutil.copy(get_simulated_data_path(name), tmp_path / "data" / dataset.name)
            if use_published_data:
                source_directory = request.getfixturevalue("shared_directory") / "data"
                prepare_dataset(dataset, tmp_path / "data" / dataset.name, source_directory)
        # Replace the script's seed, because a rehearsal runs it with other seeds.
        code = re.sub(r"random_seed=\d+", "random_seed=2718", script.read_text())
        (tmp_path / "model.py").write_text(code)
        options = {"cwd": tmp_path, "env": os.environ | {"OMP_NUM_THREADS": "1"}, "check": True}
        subprocess.run([sys.executable, "model.py"], **options)
        command = [SKILLBENCH_EXECUTABLE, "score", "--task", task_id, "--json", "."]
        return json.loads(subprocess.run(command, stdout=subprocess.PIPE, **options).stdout)

    return sample_and_score_script


@pytest.mark.parametrize(
    ("task_id", "script", "use_published_data"), build_parameters(SOUND_SCRIPTS)
)
def test_correct_solution_is_scored_sound(score_script, task_id, script, use_published_data):
    result = score_script(task_id, script, use_published_data)
    assert result["sound"], result
    if script.name == "reference.py":
        assert result["unchecked"] == []
        assert result["quality"] >= 13, result


@pytest.mark.parametrize(
    ("task_id", "script", "use_published_data"), build_parameters(FLAWED_SCRIPTS)
)
def test_flawed_solution_runs_and_is_scored_unsound(
    score_script, task_id, script, use_published_data
):
    result = score_script(task_id, script, use_published_data)
    assert result["criteria"]["model_produced"] >= 4
    assert result["sound"] is False
    if script.stem in UNCONVERGED_SCRIPT_NAMES:
        assert result["criteria"]["convergence"] < 4
    else:
        assert result["findings"]
