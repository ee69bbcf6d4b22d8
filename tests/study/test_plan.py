import json
from itertools import groupby
from pathlib import Path

from skillbench.store.migrations import load_record
from skillbench.study.plan import Plan


def test_list_runs_orders_by_rep_and_shuffles_arms_within_task(create_skill_plan):
    runs = create_skill_plan(reps=8).list_runs()
    assert [run.rep for run in runs] == sorted(run.rep for run in runs)
    arm_orders = [[run.arm for run in group] for _, group in groupby(runs, lambda run: run.task)]
    assert len(arm_orders) == 40
    assert 10 < arm_orders.count(["no_skill", "with_skill"]) < 30
    assert runs[:30] == create_skill_plan().list_runs() != create_skill_plan(seed=1).list_runs()


def test_format_1_plan_with_one_skill_per_arm_loads(create_skill_plan):
    plan = create_skill_plan()
    stored_plan = json.loads(plan.model_dump_json()) | {"format_version": 1}
    for arm in stored_plan["arms"].values():
        arm["skill"] = next(iter(arm.pop("skills")), None)
    Path("plan.json").write_text(json.dumps(stored_plan))
    assert load_record(Plan, Path("plan.json")).arms == plan.arms


def test_plan_round_trips_through_json(create_skill_plan):
    create_skill_plan().save(Path("plan.json"))
    loaded_plan = load_record(Plan, Path("plan.json"))
    assert loaded_plan.model_dump() == create_skill_plan().model_dump()
    assert loaded_plan.arms["with_skill"].skills[0].files == {"references/more.bin": b"\xff\x00"}


def test_rehearsal_and_paid_plan_share_agent_name_but_not_store(create_skill_plan):
    rehearsal_plan = create_skill_plan(agent="rehearsal")
    paid_plan = create_skill_plan(agent="claude")
    assert (rehearsal_plan.is_rehearsal, paid_plan.is_rehearsal) == (True, False)
    for plan in (rehearsal_plan, paid_plan):
        assert plan.config.agent_name == "claude"
        assert {arm.agent for arm in plan.arms.values()} == {"claude"}
    assert rehearsal_plan.store_directory == Path("results/store/rehearsal")
    assert paid_plan.store_directory == Path("results/store/claude")
