"""Selecting single evals, and a sample of the tasks."""

import json

import pytest

from skillbench.cli.main import main
from skillbench.errors import UserError
from support.evals import write_evals
from support.plans import create_test_plan

pytestmark = pytest.mark.usefixtures("working_directory")
EVALS_PATH = "house/evals/evals.json"


def write_numbered_evals(count):
    return write_evals(
        *(
            {"name": f"Case {index + 1}", "prompt": f"Do {index}.", "expectations": ["A"]}
            for index in range(count)
        )
    )


@pytest.mark.parametrize(
    ("tasks", "expected_ids"),
    [
        (f"{EVALS_PATH}#3", ["house-3"]),
        (f"{EVALS_PATH}#case 2", ["house-2"]),
        ("house#house-1", ["house-1"]),
        (f"{EVALS_PATH}#3,{EVALS_PATH}#1", ["house-1", "house-3"]),
    ],
)
def test_tasks_selects_eval_by_id_or_name_with_unchanged_run_key(tasks, expected_ids):
    settings = write_numbered_evals(3)
    all_keys = create_test_plan(settings).keys
    assert create_test_plan(settings | {"tasks": tasks}).keys == {
        task_id: all_keys[task_id] for task_id in expected_ids
    }


def test_tasks_rejects_unknown_eval():
    with pytest.raises(UserError, match=r'has no eval "9"\. Choose from: 1, 2\.'):
        create_test_plan(write_numbered_evals(2) | {"tasks": f"{EVALS_PATH}#9"})


def test_sample_depends_on_seed_and_larger_sample_contains_smaller():
    settings = write_numbered_evals(30)

    def sample_ids(size, seed=0):
        return set(create_test_plan(settings | {"task_sample_size": size, "seed": seed}).tasks)

    assert len(sample_ids(5)) == 5
    assert sample_ids(5) < sample_ids(9) < sample_ids(99)
    assert sample_ids(5) != sample_ids(5, seed=1)


def test_init_on_812_evals_writes_study_that_fits_budget(capsys, monkeypatch):
    write_numbered_evals(812)
    assert main(["init", "study", "--skill", "house"]) == 0
    assert "task_sample_size selects" in capsys.readouterr().out
    monkeypatch.chdir("study")
    assert main(["plan", "--json"]) == 0
    forecast = json.loads(capsys.readouterr().out)
    assert forecast["budget_usd"] / 2 < forecast["budget_needed_usd"] <= forecast["budget_usd"]
    assert forecast["smallest_detectable_effect"]
