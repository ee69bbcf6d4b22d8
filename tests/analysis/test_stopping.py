import pytest

from skillbench.analysis.stopping import should_stop_study
from skillbench.analysis.verdict import analyze_scores
from skillbench.study.arms import ArmPair
from support.analyses import ARM, CERTAIN_GAIN, CONTROL, THREE_ARMS, list_run_keys
from support.scores import TASKS, fabricate_scores


@pytest.mark.parametrize(
    ("study_options", "expected"),
    [
        ({}, True),
        ({"completed_reps": 1, "tasks": 20}, False),
        ({"stop_early": False}, False),
        ({"effect": 0}, False),
        ({"effect": 0, "completed_reps": 8}, True),
        ({"effect": 0, "baseline": 1, "margin": 5}, True),
        ({"missing": [(task, ARM, 0) for task in TASKS]}, False),
        ({"missing": [(TASKS[0], ARM, 0)], "tasks": 20}, True),
        ({"missing": list_run_keys(TASKS, [ARM])}, False),
        ({"margin": 0.1}, False),
        ({"arms": THREE_ARMS, "effect": {ARM: 1}}, False),
    ],
)
def test_study_stops_only_at_max_reps_or_with_every_verdict_decided(study_options, expected):
    scores = fabricate_scores(
        **CERTAIN_GAIN | {"reps": 8, "completed_reps": 3, "stop_early": True} | study_options
    )
    assert should_stop_study(scores) is expected


def test_undecided_a_a_check_does_not_delay_stop():
    pairs = [
        ArmPair(control=CONTROL, arm=ARM),
        ArmPair(control=CONTROL, arm="placebo", differs_by="nothing"),
    ]
    study_options = {
        "baseline": 0,
        "effect": {ARM: 1},
        "reps": 8,
        "completed_reps": 3,
        "stop_early": True,
    }
    assert should_stop_study(fabricate_scores(arms=THREE_ARMS, pairs=pairs, **study_options))


def test_study_stops_early_exactly_when_it_has_verdict():
    decisions = set()
    for seed in range(12):
        scores = fabricate_scores(
            reps=8, completed_reps=3, stop_early=True, baseline=0.2, effect=0.6, seed=seed
        )
        [comparison] = analyze_scores(scores).comparisons
        assert should_stop_study(scores) == (comparison.verdict != "cannot_tell")
        assert comparison.primary.p > comparison.primary.p_unadjusted
        decisions.add(should_stop_study(scores))
    assert decisions == {True, False}
