"""Adaptive reps: the allocation rule, and the exactness of the test that follows it."""

from itertools import product
from math import prod

import numpy as np
import pytest

from skillbench.stats import Difference, allocate_reps, infer
from skillbench.stats.adaptive import estimate_unbiased_delta, stratify_by_round


def test_allocation_is_blind_to_arm_labels():
    rng = np.random.default_rng(0)
    for _ in range(50):
        scores = rng.integers(0, 2, (rng.integers(1, 30), 3))
        allocation = allocate_reps(dict(enumerate(scores.tolist())), 5)
        permuted_scores = rng.permuted(scores, axis=1)
        assert allocate_reps(dict(enumerate(permuted_scores.tolist())), 5) == allocation
        assert [count > 1 for count in allocation.values()] == list(np.ptp(scores, axis=1) > 0)


def test_rounding_error_is_tie():
    assert allocate_reps({"task": [0.1 + 0.2, 0.3]}, 5) == {"task": 1}


def test_further_runs_are_at_most_half_of_full_design():
    for repeated_count in range(41):
        scores = {index: [0, int(index < repeated_count)] for index in range(40)}
        assert sum(allocate_reps(scores, 5).values()) <= 40 + 40 * 4 / 2


@pytest.mark.parametrize("pass_rates", [(0.5, 0.5), (0.1, 0.6), (0.9, 0.95)])
def test_p_value_is_valid_at_every_level_by_enumeration(pass_rates):
    def list_outcomes(pass_rate):
        """List (probability, scores) for one task whose arms both have `pass_rate`."""
        return [
            (
                prod(pass_rate if score else 1 - pass_rate for score in scores),
                (scores[::2], scores[1::2]),
            )
            for run_count in (2, 6)
            for scores in product((0, 1), repeat=run_count)
            if 2 * allocate_reps({0: scores[:2]}, 3)[0] == run_count
        ]

    outcomes = list(product(*map(list_outcomes, pass_rates)))
    probabilities = np.array([first[0] * second[0] for first, second in outcomes])
    p_values = np.array(
        [Difference([first[1], second[1]], is_adaptive=True).p for first, second in outcomes]
    )
    assert probabilities.sum() == pytest.approx(1)
    assert p_values.min() == pytest.approx(2 / (2 * 6) ** 2)
    for level in np.unique(p_values):
        assert probabilities[p_values <= level].sum() <= level + 1e-12


def test_strata_keep_equal_task_weights():
    tasks = [([1], [1]), ([0, 0, 1], [1, 1, 2]), ([1, 0], [0, 0, 1])]
    assert stratify_by_round(tasks).delta == pytest.approx(Difference(tasks).delta)


def test_tied_tasks_count_in_estimate_and_widen_interval():
    repeated = [([0] * 5, [1] * 5)] * 3
    [result] = infer([Difference(repeated + [([0], [0])] * 9, is_adaptive=True)])
    assert (result.verdict(), result.difference.delta) == ("helps", pytest.approx(3 / 12))
    first_round_high = Difference([([0], [1])] * 3 + [([0], [0])] * 9).compute_test_interval(0.05)[
        1
    ]
    assert result.test_interval[1] >= first_round_high
    # A loss could hide in the tied tasks, so passes and failures no longer imply `no_worse`.
    assert result.list_satisfied_verdicts() == ("helps",)


def test_gain_gets_no_verdict_when_losses_in_first_rep_could_cancel_it():
    gains = [([0] * 5, [1] * 5)] * 3
    losses = [([1] * 5, [0, 1, 1, 1, 1])] * 3
    ties = [([1], [1])] * 6
    assert Difference(gains + ties, is_adaptive=True).p < 0.001
    assert Difference(gains + losses + ties, is_adaptive=True).p == 1


def test_corrected_estimate_is_unbiased_by_enumeration():
    pass_rates = (0.2, 0.7) * 3
    expectation = 0
    for scores in product((0, 1), repeat=6):
        probability = prod(
            rate if score else 1 - rate for score, rate in zip(scores, pass_rates, strict=True)
        )
        scores_run = scores[: 2 * allocate_reps({0: scores[:2]}, 3)[0]]
        expectation += probability * estimate_unbiased_delta(
            [(scores_run[::2], scores_run[1::2])], 0
        )
    assert expectation == pytest.approx(0.5)


def test_learning_unknown_first_score_never_adds_runs():
    scores = {index: [0, int(index < 6)] for index in range(12)}
    before = allocate_reps(scores | {11: [0, None]}, 5)
    for score in (0, 1):
        after = allocate_reps(scores | {11: [0, score]}, 5)
        assert all(after[task] <= before[task] for task in scores)
