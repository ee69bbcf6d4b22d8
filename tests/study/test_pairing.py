import pytest


def list_pairs(plan):
    return [(pair.control, pair.arm, pair.differs_by) for pair in plan.pairs]


def test_arm_is_paired_with_control_of_same_model(create_skill_plan):
    arms = {
        "small_skill": {"skill": True, "model": "haiku"},
        "small": {"model": "haiku"},
        "plain": {},
        "duplicate": {},
        "large": {"model": "opus"},
    }
    assert list_pairs(create_skill_plan(conditions=arms, baseline="plain")) == [
        ("small", "small_skill", "skill"),
        ("plain", "duplicate", "nothing"),
        ("plain", "large", "model"),
    ]


@pytest.mark.parametrize(
    ("arms", "expected_pairs"),
    [
        (
            {"no": {}, "ablated": {"without": "Priors"}, "full": {"skill": True}},
            [("full", "ablated", "skill"), ("no", "full", "skill")],
        ),
        ({"no": {}, "ablated": {"without": "Priors"}}, [("no", "ablated", "skill")]),
        ({"big": {}, "small": {"skill": True, "model": "haiku"}}, [("big", "small", "both")]),
        (
            {"a": {}, "b": {"skill": True}, "c": {"skill": True, "effort": "low", "control": "a"}},
            [("a", "b", "skill"), ("a", "c", "both")],
        ),
    ],
)
def test_control_is_unablated_arm_baseline_or_named_arm(create_skill_plan, arms, expected_pairs):
    assert list_pairs(create_skill_plan(conditions=arms)) == expected_pairs


def test_planted_effect_skips_placebo_and_duplicate_arms(create_skill_plan):
    arms = {"a": {}, "b": {"skill": True}, "duplicate": {}, "placebo": {"placebo": True}}
    plan = create_skill_plan(agent="rehearsal", conditions=arms, rehearsal={"effect": -0.4})
    assert plan.planted == {"a": 0.7, "b": 0.3, "duplicate": 0.7, "placebo": 0.7}
