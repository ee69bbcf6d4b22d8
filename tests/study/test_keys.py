import subprocess
import sys
from pathlib import Path

import pytest

from skillbench.files import compute_digest
from skillbench.study import keys
from skillbench.study.keys import build_key_definitions
from support.fake_api import SKILL_TEXT

TASK_ID = "T1_hierarchical"


@pytest.fixture
def compute_keys(create_skill_plan):
    """A function that returns one task's run keys, by arm."""
    return lambda **config: create_skill_plan(**config).keys[TASK_ID]


def get_definition(plan):
    return build_key_definitions(plan)[plan.keys[TASK_ID]["with_skill"]]


@pytest.mark.parametrize(
    "overrides",
    [
        {"reps": 9, "budget_usd": 1, "seed": 3, "outcome": "sound", "stop_early": True},
        {"tasks": [TASK_ID], "judge_model": None, "cache_dir": "elsewhere", "api_retries": 0},
        {"model": "sonnet", "run_budget_usd": "2.0", "timeout_seconds": 600},
    ],
)
def test_run_keys_ignore_settings_that_do_not_affect_runs(compute_keys, overrides):
    assert compute_keys(**overrides) == compute_keys()


@pytest.mark.parametrize(
    "overrides",
    [
        {"agent": "rehearsal"},
        {"model": "opus"},
        {"effort": "high"},
        {"run_budget_usd": 3},
        {"timeout_seconds": 601},
        {"cpus": 2},
        {"max_turns": 5},
        {"agent_env": "envs/agent-pymc5.txt"},
    ],
)
def test_every_run_key_depends_on_settings_that_affect_runs(compute_keys, overrides):
    assert not set(compute_keys(**overrides).values()) & set(compute_keys().values())


def test_run_keys_ignore_arm_names_but_differ_between_identical_arms(compute_keys):
    arms = {"plain": {}, "skilled": {"skill": True}, "duplicate": {}, "placebo": {"placebo": True}}
    keys_by_arm = compute_keys(conditions=arms)
    assert [keys_by_arm["plain"], keys_by_arm["skilled"]] == list(compute_keys().values())
    assert len(set(keys_by_arm.values())) == 4


def test_run_keys_ignore_line_endings_but_depend_on_skill_references(compute_keys):
    original_keys = compute_keys()
    Path("skill/SKILL.md").write_bytes(b"\xef\xbb\xbf" + SKILL_TEXT.replace("\n", "\r\n").encode())
    Path("skill/.DS_Store").write_text("x")
    assert compute_keys() == original_keys
    Path("skill/references/more.bin").write_text("edited")
    new_keys = compute_keys()
    assert [new_keys[arm] == original_keys[arm] for arm in original_keys] == [True, False]


def test_every_run_key_depends_on_python_minor_version(
    create_skill_plan, compute_keys, monkeypatch
):
    minor_version = f"{sys.version_info.major}.{sys.version_info.minor}"
    definition = get_definition(create_skill_plan())
    assert definition.component_digests["python_version"] == compute_digest(minor_version)
    original_keys = compute_keys()
    monkeypatch.setattr(keys, "PYTHON_VERSION", "3.99")
    assert not set(compute_keys().values()) & set(original_keys.values())


def test_python_version_change_is_upgrade_unless_user_also_edits(create_skill_plan, monkeypatch):
    original = get_definition(create_skill_plan())
    monkeypatch.setattr(keys, "PYTHON_VERSION", "3.99")
    upgraded = get_definition(create_skill_plan())
    assert "python_version" not in upgraded.user_components
    assert original.list_upgrade_changes(upgraded) == ["Python's version"]
    assert original.list_upgrade_changes(get_definition(create_skill_plan(effort="high"))) == []


def test_edited_shipped_inputs_are_found_from_outside_clone(
    working_directory, require_program, monkeypatch
):
    clone = working_directory.resolve() / "clone"
    (clone / "data").mkdir(parents=True)
    subprocess.run([require_program("git"), "init", "--quiet", clone], check=True)
    (clone / "data/prompt.md").write_text("Edited.")
    subprocess.run(["git", "add", "data"], cwd=clone, check=True)
    monkeypatch.setattr(keys, "SHIPPED_DIRECTORY", clone)
    monkeypatch.setattr(keys, "SHIPPED_INPUT_DIRECTORIES", (clone / "data",))
    assert keys._find_edited_shipped_paths(clone) == {clone / "data/prompt.md"}
