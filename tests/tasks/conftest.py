import json
from pathlib import Path

import pytest

from support.plans import create_test_plan


@pytest.fixture
def evals_file(write_files):
    """The path for an evals file, in a study with the skill `sheet-style` and a task directory."""
    write_files(
        {
            "sheet-style/SKILL.md": "---\nname: sheet-style\n---\nRun scripts/recalc.py.",
            "sheet-style/scripts/recalc.py": "",
            "sheet-style/evals/files/sales.csv": "x",
            "sheet-style/evals/files/app/src/a.py": "",
            "sheet-style/evals/data/answers.csv": "42",
            "my tasks/sum/prompt.md": "Add up data/n.txt into data/sum.txt.",
            "my tasks/sum/data/n.txt": "1 2",
            "my tasks/sum/tests/test.sh": "true",
        }
    )
    return Path("sheet-style/evals/evals.json")


@pytest.fixture
def plan_evals(evals_file):
    """A function that writes a JSON document to `evals_file`, and returns the plan for it."""

    def plan_evals(document):
        evals_file.write_text(json.dumps(document))
        return create_test_plan({"skill": "sheet-style", "tasks": str(evals_file)})

    return plan_evals


@pytest.fixture
def plan_single_eval(plan_evals):
    """A function that plans one eval with the specified fields, and returns its assignment."""

    def plan_single_eval(**fields):
        plan = plan_evals([{"prompt": "Do it.", "expected_output": "Done.", **fields}])
        [assignment] = plan.tasks.values()
        return assignment

    return plan_single_eval
