import json
import os
import subprocess

import pytest

from skillbench.cli.main import main
from support.studies import SKILLBENCH


def test_tasks_command_shows_eval_with_control_characters_replaced(write_files, capsys):
    entry = {
        "id": 1,
        "prompt": "Do it.",
        "expected_output": "Done.",
        "expectations": ["Has a \x1b[31mtitle", "Uses the skill"],
        "files": ["sales.csv"],
    }
    review = "{expectations: [{text: Uses the skill, kind: skill_use}]}"
    write_files(
        {
            "sheet-style/evals/evals.json": json.dumps([entry]),
            "sheet-style/evals/files/sales.csv": "x",
            "review.yaml": f"sheet-style-1: {review}",
        }
    )
    assert main(["tasks", "sheet-style-1", "--config", "tasks=sheet-style/evals/evals.json"]) == 0
    output = capsys.readouterr().out
    assert "Expectations:\n  Has a \N{REPLACEMENT CHARACTER}[31mtitle" in output
    assert "need the skill:\n  Uses the skill" in output


def test_tasks_command_shows_test_script_of_task_directory(write_files, capsys):
    write_files({"my tasks/sum/prompt.md": "Add 1 and 2.", "my tasks/sum/tests/test.sh": "true"})
    assert main(["tasks", "sum", "--config", "tasks=my tasks"]) == 0
    assert "tests/test.sh" in capsys.readouterr().out


@pytest.mark.parametrize(
    "variables",
    [{"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}, {"PYTHONIOENCODING": "ascii"}],
)
def test_ascii_output_has_replacements_and_accented_file_is_found(write_files, variables):
    entry = {"id": 1, "prompt": "List the cafés.", "expectations": ["A"], "files": ["é.txt"]}
    write_files({"menu/evals/evals.json": json.dumps([entry]), "menu/evals/é.txt": "x"})
    command = [*SKILLBENCH, "tasks", "menu-1", "--config", "tasks=menu/evals/evals.json"]
    assert b"List the caf?s." in subprocess.check_output(command, env=os.environ | variables)
