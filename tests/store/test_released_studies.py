"""Studies that earlier releases wrote open with every recorded field, and cost nothing to open.

Each archive was written by its release against a loopback server. The format-2 study has a PyMC
task, a task with tests and an eval, and was pruned.
"""

import json
import tarfile
from pathlib import Path

import pytest

from skillbench.analysis.records import Analysis, Hierarchy
from skillbench.grading.judge import StoredReply
from skillbench.grading.measuring import MeasurementRecord
from skillbench.grading.scores import Scores
from skillbench.runner.gate import GateResult
from skillbench.store.integrity import PruneRecord
from skillbench.store.ledger import Charge
from skillbench.store.migrations import load_record
from skillbench.store.records import Attempt, RunRecord
from skillbench.store.verdicts import StoredVerdict
from skillbench.study.keys import KeyDefinition
from skillbench.study.plan import Plan
from skillbench.tasks.task import Task
from skillbench.workflow.provenance import Provenance
from support.fake_api import create_script, create_text_block
from support.stores import read_file_tree
from support.studies import StudyDriver, create_submission_call

RECORD_TYPES = {
    "store/claude/attempts/*/*/*/attempt.json": Attempt,
    "store/claude/attempts/*/*/*/pruned.json": PruneRecord,
    "store/claude/judge/*.json": StoredReply,
    "store/claude/keys/*.json": KeyDefinition,
    "store/claude/ledger/settled/*.json": Charge,
    "store/claude/measurements/*.json": MeasurementRecord,
    "store/claude/scores/*.json": Scores,
    "store/claude/verdicts/*.json": StoredVerdict,
    "runs/*/*/*/run.json": RunRecord,
    "plan.json": Plan,
    "gate.json": GateResult,
    "analysis/verdict.json": Analysis,
    "analysis/hierarchy.json": Hierarchy,
    "analysis/provenance.json": Provenance,
}
# The code of the format-2 study's runs. Python 3.12.1 and 3.14 unparse its f-string differently.
SUBMITTED_CODE = "import pymc as pm\nrow = {'a': 1}\nprint(f\"{row['a']}\")"


def extract_study(format_version, directory):
    archive_path = Path(__file__).with_name(f"format{format_version}") / "study.tar.xz"
    with tarfile.open(archive_path) as archive:
        archive.extractall(directory)
    return json.loads((directory / "results/scores/scores.json").read_text())


def flatten_json(value, prefix=()):
    if isinstance(value, dict | list) and value:
        items = value.items() if isinstance(value, dict) else enumerate(value)
        for key, item in items:
            yield from flatten_json(item, (*prefix, key))
    else:
        yield prefix, value


def find_lost_fields(stored, loaded):
    loaded_fields = dict(flatten_json(loaded))
    return [
        key
        for key, value in flatten_json(stored)
        if key not in loaded_fields or loaded_fields[key] != value
    ]


@pytest.mark.parametrize(("pattern", "record_type"), RECORD_TYPES.items())
def test_format_2_record_loads_with_every_field(tmp_path, pattern, record_type):
    extract_study(2, tmp_path)
    paths = list((tmp_path / "results").glob(pattern))
    assert paths
    for path in paths:
        loaded = json.loads(load_record(record_type, path).model_dump_json())
        lost_fields = find_lost_fields(json.loads(path.read_text()), loaded)
        # The next test covers these fields.
        migrated_fields = {"expectations", "skill_expectations"}
        assert [key for key in lost_fields if migrated_fields.isdisjoint(key)] == [], path


def test_task_stored_with_expectations_as_text_loads_with_their_kinds():
    stored = {"id": "a", "folder": ".", "title": "", "prompt": "", "datasets": []}
    stored |= {"expectations": ["Has a title"], "skill_expectations": ["Uses the skill"]}
    task = Task.model_validate_json(json.dumps(stored))
    assert [(item.text, item.is_scored) for item in task.expectations] == [
        ("Has a title", True),
        ("Uses the skill", False),
    ]


def test_format_1_scores_load_with_every_field(tmp_path):
    stored = extract_study(1, tmp_path) | {"format_version": 2}
    for score in (scored["score"] for scored in stored["runs"]):
        score["metrics"] = score.pop("criteria") | {"total": score.pop("total")}
    loaded = load_record(Scores, tmp_path / "results/scores/scores.json")
    assert find_lost_fields(stored, json.loads(loaded.model_dump_json())) == []


@pytest.mark.slow
@pytest.mark.ci
def test_pruned_format_2_study_reports_recorded_scores_without_any_request(tmp_path, api):
    stored_scores = extract_study(2, tmp_path)
    [stored_comparison] = json.loads((tmp_path / "results/analysis/verdict.json").read_text())[
        "comparisons"
    ]
    store = tmp_path / "results/store/claude"
    stored_files = read_file_tree(store)
    study = StudyDriver(tmp_path, api)

    assert "12 of this study's runs" in study.run_workflow("all", expect_success=False)
    study.run_workflow("all", "--config", "partial=true")

    assert api.requests == []
    assert stored_files.items() <= read_file_tree(store).items()
    scores = json.loads((tmp_path / "results/scores/scores.json").read_text())
    assert find_lost_fields(stored_scores, scores) == [("recorded",)]
    [comparison] = json.loads((tmp_path / "results/analysis/verdict.json").read_text())[
        "comparisons"
    ]
    assert "These costs are charges" in comparison["cost_sentence"]
    for key in ("verdict", "meets", "earlier_verdicts", "delta", "win_chance"):
        assert comparison[key] == stored_comparison[key]
    for key, stored_value in stored_comparison["on_these_tasks"].items():
        assert comparison["on_these_tasks"][key] == pytest.approx(stored_value)
    assert "echo bye" in (tmp_path / "results/analysis/report.html").read_text()


@pytest.mark.slow
@pytest.mark.ci
def test_accepted_upgrade_reuses_judge_reply_stored_under_python_3_12(
    tmp_path, api, minimal_environment, require_program
):
    require_program("bwrap")
    extract_study(2, tmp_path)
    study = StudyDriver(tmp_path, api)
    api.agent = create_script(create_submission_call(SUBMITTED_CODE))
    api.judge = lambda request: create_text_block("The stored reply should have been used.")
    settings = ["accept_upgrade=true", "tasks=U1", f"cache_dir={minimal_environment['cache_dir']}"]

    study.run_workflow("scores", "--config", *settings)

    scores = load_record(Scores, tmp_path / "results/scores/scores.json")
    assert (len(api.first_requests), api.judge_requests, scores.recorded) == (4, [], False)
    assert [scored.score.instrument for scored in scores.runs] == ["judge"] * 4
