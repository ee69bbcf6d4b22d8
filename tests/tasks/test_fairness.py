"""A task's inputs and expectations must not bias the comparison towards either arm."""

import json

import pytest

from skillbench.errors import UserError
from support.plans import create_test_plan

SKILL_TEXT = "---\nname: house-style\n---\nWrite dates day first.\n"
SKILL_DIRECTORY = "skills/house-style"


@pytest.fixture
def plan_tasks(write_files):
    write_files(
        {
            f"{SKILL_DIRECTORY}/SKILL.md": SKILL_TEXT,
            f"{SKILL_DIRECTORY}/scripts/fmt.py": "pass",
            "memo.txt": "Hello.",
        }
    )

    def plan_tasks(tasks="evals.json", **entry):
        write_files(
            {"evals.json": json.dumps([{"prompt": "Tidy it.", "expected_output": "Tidy."} | entry])}
        )
        return create_test_plan({"skill": SKILL_DIRECTORY, "tasks": tasks})

    return plan_tasks


def get_only_assignment(plan):
    [assignment] = plan.tasks.values()
    return assignment


def test_expected_output_is_scored_on_result_and_not_on_use_of_skill(plan_tasks):
    expected_output = "Loads the house-style skill and runs scripts/fmt.py"
    task = get_only_assignment(plan_tasks(expected_output=expected_output)).task
    [expectation] = task.expectations
    assert expectation.text.endswith(f"any use of a skill: {expected_output}")


@pytest.mark.parametrize(
    "declared_path",
    [f"{SKILL_DIRECTORY}/SKILL.md", f"{SKILL_DIRECTORY}/scripts/fmt.py", SKILL_DIRECTORY],
)
def test_evals_outside_skill_directory_omit_skill_files_from_inputs(plan_tasks, declared_path):
    assert list(get_only_assignment(plan_tasks(files=[declared_path, "memo.txt"])).inputs) == [
        "memo.txt"
    ]


def test_task_data_containing_skill_text_is_rejected(plan_tasks, write_files):
    write_files({"t/prompt.md": "Go.", "t/tests/test.sh": "true", "t/data/SKILL.md": SKILL_TEXT})
    with pytest.raises(UserError, match="the control would have it too"):
        plan_tasks("t")


def test_task_data_includes_hidden_files_but_not_ignored_inputs(plan_tasks, write_files):
    expected_paths = [".git/HEAD", ".github/ci.yml", ".gitignore", "a.py"]
    ignored_paths = [".DS_Store", "__pycache__/a.pyc", ".a.py.swp", ".env", "._a.py"]
    write_files({"t/prompt.md": "Go.", "t/tests/test.sh": "true"})
    write_files({f"t/data/{name}": "x" for name in expected_paths + ignored_paths})
    assert sorted(get_only_assignment(plan_tasks("t")).data) == expected_paths


def test_task_data_excludes_env_files(plan_tasks, write_files):
    write_files({"t/prompt.md": "Go.", "t/tests/test.sh": "true"})
    names = [".env", ".env.local", "app/.env", "app/.env.local", ".env.example"]
    write_files({f"t/data/{name}": "x" for name in names})
    assert list(get_only_assignment(plan_tasks("t")).inputs) == ["data/.env.example"]
