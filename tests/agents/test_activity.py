"""Which files an agent read, and how often it ran a script."""

import pytest

from skillbench.agents.activity import count_script_runs, find_files_read
from support.claude_streams import parse_tool_result

ROOT = "/opt/agent/skill"
SKILL_FILES = ["README.md", "notes/README.md", "notes/my dates.md", "scripts/check.py"]


@pytest.mark.parametrize(
    ("command", "expected_count"),
    [
        ("python model.py", 1),
        ("cd /workspace && time timeout 500 python3 -u ./model.py 2>&1 | tail", 1),
        ("/opt/env/bin/python -W ignore /workspace/model.py; python -m model", 2),
        ("cat model.py; python -m py_compile model.py; python check_model.py", 0),
        ("python -c 'print(1)' && sed -i s/a/b/ model.py", 0),
    ],
)
def test_count_script_runs_counts_only_executions(command, expected_count):
    assert count_script_runs(command, "model.py") == expected_count


def test_count_script_runs_counts_any_script_without_script_name():
    assert count_script_runs("bash a.sh; node b.js && ./c.py; cat d.py", None) == 3


@pytest.mark.parametrize(
    ("tool", "arguments", "output", "expected_indices"),
    [
        ("Read", {"file_path": f"{ROOT}/notes/README.md"}, "", [1]),
        ("Read", {"file_path": f"{ROOT}/notes/../README.md"}, "", [0]),
        ("Read", {"file_path": "/workspace/README.md"}, "", []),
        ("Read", {"path": f"{ROOT}/README.md"}, "", [0]),
        ("Grep", {"path": f"{ROOT}/notes/my dates.md"}, "", [2]),
        ("Grep", {"file_path": f"{ROOT}/README.md"}, "", [0]),
        ("Grep", {"path": ROOT}, f"{ROOT}/README.md:3:a line", [0]),
        ("Grep", {"path": ROOT}, f"Found 1 file\n{ROOT}/README.md", []),
        ("Glob", {"path": ROOT}, f"{ROOT}/README.md", []),
        ("Write", {"file_path": "a.md", "content": f"{ROOT}/README.md"}, "", []),
        ("Bash", {"command": f"cat '{ROOT}/notes/my dates.md' | head"}, "", [2]),
        ("Bash", {"command": f"cat {ROOT}/notes/*.md"}, "", [1, 2]),
        ("Bash", {"command": f"cd {ROOT} && cd scripts && python check.py"}, "", [3]),
        ("Bash", {"command": f'S={ROOT}; python "$S/scripts/check.py"'}, "", [3]),
        ("Bash", {"command": f"cd {ROOT}; grep -r date ."}, "./notes/README.md:a date", [1]),
        ("Bash", {"command": f"ls -l {ROOT}/README.md; wc {ROOT}/notes/*"}, "", []),
        ("Bash", {"command": "cat README.md /home/agent/*; python scripts/check.py"}, "", []),
        ("Monitor", {"command": f"python {ROOT}/scripts/check.py"}, "", [3]),
    ],
)
def test_find_files_read_matches_skill_files(tmp_path, tool, arguments, output, expected_indices):
    step = parse_tool_result(tmp_path, tool, arguments, output)
    assert find_files_read(step, SKILL_FILES) == [SKILL_FILES[index] for index in expected_indices]


def test_find_files_read_ignores_failed_read(tmp_path):
    arguments = {"file_path": f"{ROOT}/README.md"}
    step = parse_tool_result(tmp_path, "Read", arguments, "Too large.", is_error=True)
    assert find_files_read(step, SKILL_FILES) == []
