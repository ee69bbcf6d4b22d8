from contextlib import chdir
from pathlib import Path

import pytest

from skillbench.agents.registry import get_agent_version
from skillbench.errors import UserError
from skillbench.study.config import load_config
from skillbench.study.keys import build_key_definitions
from skillbench.study.paths import StudyPaths
from skillbench.study.planning import create_plan
from support.plans import create_test_plan


def test_only_rehearsal_without_published_data_uses_simulated_data(create_skill_plan):
    assert create_skill_plan(agent="rehearsal").tasks["T2_ordinal"].simulated
    assert not create_skill_plan().tasks["T2_ordinal"].simulated
    Path("gss_2022.csv").touch()
    assert not create_skill_plan(agent="rehearsal", data_dir=".").tasks["T2_ordinal"].simulated


def test_create_plan_rejects_prompt_that_names_missing_data_file(create_skill_plan):
    Path("data/tasks/sales/data").mkdir(parents=True)
    Path("data/tasks/sales/prompt.md").write_text("Model `data/sales.csv`.")
    Path("data/tasks/sales/data/Sales.csv").write_text("x\n1\n")
    with pytest.raises(UserError, match=r"names data/sales.csv, but there is no"):
        create_skill_plan(tasks="sales")
    Path("data/tasks/sales/data/Sales.csv").rename("data/tasks/sales/data/sales.csv")
    assert list(create_skill_plan(tasks="sales").tasks["sales"].data) == ["sales.csv"]


@pytest.mark.parametrize("is_root_absolute", [True, False])
def test_plan_is_independent_of_working_directory(
    mixed_study_directory, tmp_path, monkeypatch, is_root_absolute
):
    other_directory = tmp_path / "other"
    other_directory.mkdir()
    monkeypatch.chdir(other_directory)
    root = mixed_study_directory if is_root_absolute else Path("..", mixed_study_directory.name)
    paths = StudyPaths(root)
    plan = create_plan(load_config(paths), paths, get_agent_version)
    definitions = build_key_definitions(plan)
    with chdir(mixed_study_directory):
        expected_plan = create_test_plan()
        expected_definitions = build_key_definitions(expected_plan)
    assert len(plan.tasks) == 3
    assert plan.keys == expected_plan.keys
    assert definitions == expected_definitions
    assert not plan.tasks["T2_ordinal"].simulated
    assert plan.config.cache_dir == root / "cache"
    assert plan.store_directory == root / "results/store/rehearsal"
    assert list(other_directory.iterdir()) == []
