from pathlib import Path

import pytest

from support.fake_api import SKILL_TEXT
from support.plans import create_test_plan


@pytest.fixture
def create_skill_plan(working_directory):
    """A function that plans a paid study of a skill with one binary reference file."""
    Path("skill/references").mkdir(parents=True)
    Path("skill/SKILL.md").write_text(SKILL_TEXT)
    Path("skill/references/more.bin").write_bytes(b"\xff\x00")
    return lambda **config: create_test_plan({"agent": "claude", "skill": "skill", **config})


@pytest.fixture
def mixed_study_directory(tmp_path):
    """A study with a task for each grader, in which every path setting is relative."""
    directory = tmp_path / "study"
    files = {
        "config.yaml": (
            "skill: skill\ntasks: [T2_ordinal, tasks/greeting, skill]\nagent_env: pins.txt\n"
            "data_dir: datasets\ncache_dir: cache\n"
        ),
        "pins.txt": "pymc==6.0.0\n",
        "data/preamble.md": "You have {packages} and {files}.",
        "datasets/gss_2022.csv": "",
        "skill/SKILL.md": SKILL_TEXT,
        "skill/references/more.md": "More advice.",
        "skill/evals/evals.json": (
            '{"evals": [{"id": 1, "prompt": "Sum the numbers.", "files": ["evals/numbers.txt"], '
            '"expectations": ["The sum is 3."]}]}'
        ),
        "skill/evals/numbers.txt": "1\n2\n",
        "tasks/greeting/prompt.md": "Greet everyone in hello.txt.",
        "tasks/greeting/data/names.txt": "Ada\n",
        "tasks/greeting/solution/solve.sh": "echo hello > hello.txt",
        "tasks/greeting/tests/test.sh": "grep -q hello hello.txt",
    }
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)
    return directory
