"""Staleness and early stopping, in small studies. `test_recomputing.py` has a full study."""

import json
import os
from types import SimpleNamespace

import pytest

from skillbench.workflow.outputs import InterimCheck
from skillbench.workflow.staleness import WorkflowState
from support.fake_api import SKILL_TEXT
from support.plans import create_test_plan
from support.studies import StudyDriver

RUN_RECORD_PATH = "results/runs/U1/with_skill/rep0/run.json"


@pytest.mark.slow
@pytest.mark.ci
def test_skill_edit_with_old_mtime_reruns_and_revert_reuses_stored_run(
    tmp_path, api, minimal_environment, require_program
):
    require_program("bwrap")
    study = StudyDriver.from_config(tmp_path, api, minimal_environment, reps=1)
    assert len(study.run_and_list_paid_runs(RUN_RECORD_PATH)) == 1
    assert "1/2 runs" in study.last_output
    record = study.read_file(RUN_RECORD_PATH)

    study.write_file("SKILL.md", SKILL_TEXT + "\nOne more thing.\n")
    os.utime(study.directory / "SKILL.md", (0, 0))
    [request] = study.run_and_list_paid_runs(RUN_RECORD_PATH)
    assert "One more thing." in json.dumps(request)

    study.write_file("SKILL.md", SKILL_TEXT)
    assert study.run_and_list_paid_runs(RUN_RECORD_PATH) == []
    assert study.read_file(RUN_RECORD_PATH) == record


@pytest.mark.parametrize(
    ("stopping_rep_count", "expected_checks", "expected_rep_count"),
    [(2, [2], 2), (4, [2, 3, 4], 4), (None, [2, 3, 4, 5], 6)],
)
def test_resolve_rep_count_ends_at_first_interim_check_that_stops(
    working_directory, stopping_rep_count, expected_checks, expected_rep_count
):
    plan = create_test_plan({"tasks": ["T1_hierarchical"], "reps": 6, "stop_early": True})
    checks = []

    def write_interim_check(rep_count):
        checks.append(rep_count)
        check = InterimCheck(is_rehearsal=True, should_stop=rep_count == stopping_rep_count)
        check.save(plan.paths.get_interim_check_path(rep_count))

    state = WorkflowState(plan, SimpleNamespace(is_main_process=True))
    assert state.resolve_rep_count(write_interim_check) == expected_rep_count
    assert checks == expected_checks
