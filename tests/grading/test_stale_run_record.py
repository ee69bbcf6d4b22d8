"""Grading checks that each run record belongs to the current run key."""

from pathlib import Path

import pytest

from skillbench.errors import UserError
from skillbench.grading.scoring import grade_study
from skillbench.runner.run_records import record_run
from skillbench.store.attempts import RunAttempts
from skillbench.study.run_id import RunId
from skillbench.workflow import session
from support.plans import PATHS
from support.stores import run_with_fake_attempts, write_study


def test_grade_study_rejects_record_of_another_run_key(working_directory):
    write_study(reps=3)
    plan = session.create_checked_plan(PATHS, {})
    run_with_fake_attempts()
    run = RunId("U1", "with_skill", 0)
    record_run(plan, run, RunAttempts.from_plan(plan, run))
    Path("SKILL.md").write_text("Edited.\n")
    with pytest.raises(UserError, match="another version of this run"):
        grade_study(session.create_checked_plan(PATHS, {}), 1, [run])
