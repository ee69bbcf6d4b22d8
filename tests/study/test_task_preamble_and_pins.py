"""The preamble and the pinned packages that a task is planned with."""

import zipfile

import pytest

from skillbench.errors import UserError
from support.plans import create_test_plan

PYMC_TASK_ID = "T1_hierarchical"
PUBLISHED_PREAMBLE = """\
You are working in an empty project folder. Any data files are in `data/`.

- Write your solution with PyMC in one script, `model.py`, and run it with `python model.py`.
- If it fails, fix it and run it once more. You have two tries in all.
- The script must save the inference data to `results.nc` in this folder.
- The installed packages are PyMC, ArviZ, nutpie, NumPy, SciPy, matplotlib and polars. \
Nothing else can be installed.
- You have 10 minutes in all, on one CPU core.

The problem:

"""


@pytest.fixture(autouse=True)
def study_files(write_files):
    write_files(
        {
            "sheet-style/SKILL.md": "---\nname: sheet-style\n---\nFreeze the header row.",
            "my tasks/sum/prompt.md": "Add up data/n.txt into data/sum.txt.",
            "my tasks/sum/data/n.txt": "1 2",
            "my tasks/sum/tests/test.sh": "true",
        }
    )


def plan_study(**config):
    return create_test_plan({"skill": "sheet-style", **config})


@pytest.mark.parametrize("pin_file", [None, "envs/agent-pymc5.txt"])
def test_pymc_task_has_published_preamble(pin_file):
    assignment = plan_study(tasks=PYMC_TASK_ID, agent_env=pin_file).tasks[PYMC_TASK_ID]
    assert assignment.prompt.startswith(PUBLISHED_PREAMBLE + assignment.task.prompt)


def test_command_task_neither_mentions_nor_installs_pymc():
    plan = plan_study(tasks="my tasks")
    assert "pymc" not in (plan.tasks["sum"].prompt + str(plan.pins)).lower()
    assert "with pytest." in plan.tasks["sum"].prompt
    assert "pytest==" in plan.config.pin_file.read_text()


def test_preamble_lists_pinned_packages(write_files):
    write_files({"pins.txt": "bambi==1\nPyMC==6  # via bambi\n"})
    assert (
        "packages are bambi and pymc."
        in plan_study(tasks=PYMC_TASK_ID, agent_env="pins.txt").tasks[PYMC_TASK_ID].prompt
    )


def test_custom_preamble_replaces_shipped_preamble(write_files):
    write_files({"data/preamble.md": 'Reply as {"a": {b}} within {minutes} minutes.'})
    assignment = plan_study(tasks="my tasks").tasks["sum"]
    assert (
        assignment.prompt == 'Reply as {"a": {b}} within 10 minutes.\n\n' + assignment.task.prompt
    )


def test_package_list_is_pinned_only_once(monkeypatch):
    def build_wheel(name, version):
        with zipfile.ZipFile(f"{name}-{version}-py3-none-any.whl", "w") as wheel:
            metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
            wheel.writestr(f"{name}-{version}.dist-info/METADATA", metadata)

    for name, value in {"OFFLINE": "1", "FIND_LINKS": ".", "CACHE_DIR": "uv"}.items():
        monkeypatch.setenv(f"UV_{name}", value)
    build_wheel("pytest", 1)
    build_wheel("tiny", 1)
    first_plan = plan_study(tasks="my tasks", agent_env=["tiny"])
    assert first_plan.pins == ("pytest==1", "tiny==1")
    assert "with pytest and tiny." in first_plan.tasks["sum"].prompt
    build_wheel("tiny", 2)
    assert plan_study(tasks="my tasks", agent_env=["tiny"]).keys == first_plan.keys
    with pytest.raises(UserError, match=r"agent_env: cannot be pinned: .*absent"):
        plan_study(tasks="my tasks", agent_env=["absent"])
