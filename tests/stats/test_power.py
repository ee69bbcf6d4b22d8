from math import inf

import numpy as np
import pytest

from skillbench.stats import (
    Difference,
    compute_minimum_detectable_effect,
    compute_reps_for_effect,
    compute_reps_for_no_worse,
    infer,
)
from skillbench.stats.scenarios import PUBLISHED_TASKS

PUBLISHED_SDS = [sd for *_, sd in PUBLISHED_TASKS]


def simulate_verdicts(task_sds, rep_count, effect, margin=None, scale=None):
    noise = np.random.default_rng(0).normal(size=(300, len(task_sds), 2, rep_count))
    experiments = 10 + noise * np.reshape(task_sds, (-1, 1, 1)) + [[0], [effect]]
    if scale:
        experiments = experiments.clip(*scale).round()
    return np.array(
        [infer([Difference(tasks, scale)])[0].verdict(margin) for tasks in experiments.tolist()]
    )


@pytest.mark.parametrize(
    ("task_sds", "rep_count"), [(PUBLISHED_SDS, 3), (PUBLISHED_SDS, 8), ([1] * 12, 1), ([2], 6)]
)
def test_minimum_detectable_effect_has_about_80_percent_power(task_sds, rep_count):
    effect = compute_minimum_detectable_effect(task_sds, rep_count)
    is_detected = simulate_verdicts(task_sds, rep_count, effect) == "helps"
    assert 0.74 < is_detected.mean() < 0.88


def test_reps_for_no_worse_is_sufficient_and_nearly_minimal():
    rep_count = compute_reps_for_no_worse(2, PUBLISHED_SDS, (0, 20))
    power_with_fewer_reps, power = (
        (simulate_verdicts(PUBLISHED_SDS, count, 0, 2, (0, 20)) == "no_worse").mean()
        for count in (rep_count - 2, rep_count)
    )
    assert power_with_fewer_reps < 0.75 < power
    assert compute_reps_for_no_worse(0.001, PUBLISHED_SDS, (0, 20)) is None


def test_reps_for_effect_inverts_minimum_detectable_effect():
    for rep_count in (2, 3, 4, 5, 17, 300):
        effect = compute_minimum_detectable_effect(PUBLISHED_SDS, rep_count)
        assert compute_reps_for_effect(effect, PUBLISHED_SDS) == rep_count
    assert compute_reps_for_effect(0, PUBLISHED_SDS) is None
    corrected_rep_count = compute_reps_for_effect(1, PUBLISHED_SDS, comparison_count=3)
    assert corrected_rep_count > compute_reps_for_effect(1, PUBLISHED_SDS)


def test_minimum_detectable_effect_is_infinite_with_too_few_runs():
    assert compute_minimum_detectable_effect(PUBLISHED_SDS, 1) == inf
    assert compute_minimum_detectable_effect([1], 3) == inf
    assert compute_reps_for_effect(100, [1]) == 4
