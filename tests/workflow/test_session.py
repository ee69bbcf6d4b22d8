"""Detection of a switch between a rehearsal and a paid study."""

import json

import pytest

from skillbench.workflow.session import has_switched_store
from support.plans import create_test_plan


@pytest.mark.parametrize(
    ("last_agent", "agent", "expected"),
    [
        (None, "rehearsal", False),
        (None, "claude", False),
        ("rehearsal", "rehearsal", False),
        ("rehearsal", "claude", True),
        ("claude", "rehearsal", True),
        ("claude", "claude", False),
        ("another_agent", "claude", False),
        ("another_agent", "rehearsal", True),
    ],
)
def test_store_switches_only_between_rehearsal_and_paid(
    working_directory, last_agent, agent, expected
):
    plan = create_test_plan({"agent": agent, "tasks": ["T1_hierarchical"]})
    if last_agent:
        plan.paths.plan_file.parent.mkdir(exist_ok=True)
        plan.paths.plan_file.write_text(json.dumps({"config": {"agent": last_agent}}))
    assert has_switched_store(plan) is expected
