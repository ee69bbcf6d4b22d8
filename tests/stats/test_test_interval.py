"""The interval that is shown agrees with the verdict, in every design."""

from collections import Counter

import numpy as np
import pytest

from skillbench.stats import Difference, IncompleteDifference, UnknownScore, allocate_reps, infer


def draw_difference(rng):
    """Draw a difference with random scores, run counts, scale, direction and unknown scores."""
    shape = rng.integers(1, 9), 2, rng.integers(1, 5)
    latent = rng.normal(size=shape) + np.array([0, rng.choice([-3, -1, 0, 1, 3])])[:, None]
    kind = rng.choice(["binary", "coarse", "fine", "crash", "cost"])
    scores = {
        "binary": latent > 0,
        "coarse": np.clip(np.round(latent + 2), 0, 4) / 4,
        "fine": 1 / (1 + np.exp(-latent)),
        "crash": np.clip(0.8 + latent / 30, 0, 1) * (rng.random(shape) > 0.1),
        "cost": np.exp(latent),
    }[kind].astype(float)
    is_adaptive = bool(rng.random() < 0.3)
    tasks = scores.tolist()
    if is_adaptive:
        allocation = allocate_reps(dict(enumerate(scores[:, :, 0].tolist())), shape[2])
        tasks = [scores[index, :, :count].tolist() for index, count in allocation.items()]
    if rng.random() < 0.2:
        arm_scores = tasks[0][rng.integers(2)]
        arm_scores[0] = UnknownScore(provisional=arm_scores[0])
    scale = (0, np.inf) if kind == "cost" else (0, 1)
    return IncompleteDifference(
        tasks, scale, lower_is_better=kind == "cost", is_adaptive=is_adaptive
    )


def test_interval_excludes_zero_exactly_when_verdict_is_helps_or_harms():
    rng = np.random.default_rng(0)
    verdict_counts = Counter()
    for _ in range(120):
        family = [draw_difference(rng) for _ in range(rng.integers(1, 4))]
        if rng.random() < 0.2:
            family = [difference.generalize_to_new_tasks() for difference in family]
        alpha = rng.choice([0.01, 0.05, 0.2])
        for result in infer(family, alpha, max_reps=rng.choice([None, 8])):
            difference = result.difference
            low, high = result.test_interval
            min_gain, max_gain = sorted([difference.direction * low, difference.direction * high])
            verdict = result.verdict(0.3)
            assert (min_gain > 0, max_gain < 0) == (verdict == "helps", verdict == "harms")
            assert (low > 0 or high < 0) == (result.p < alpha)
            assert low <= difference.delta <= high
            verdict_counts[verdict] += 1
    assert min(verdict_counts[verdict] for verdict in ("helps", "harms", "cannot_tell")) > 20


def test_swapping_arms_mirrors_interval():
    rng = np.random.default_rng(1)
    for _ in range(20):
        tasks = rng.integers(0, 5, (4, 2, 3)).tolist()
        low, high = Difference(tasks, (0, 4)).compute_test_interval(0.05)
        swapped = Difference([task[::-1] for task in tasks], (0, 4))
        assert swapped.compute_test_interval(0.05) == (-high, -low)


@pytest.mark.parametrize(("run_count", "tolerance"), [(4, 0.06), (15, 0.06), (100, 0.02)])
def test_complete_separation_gives_about_exact_unconditional_bound(run_count, tolerance):
    low, high = Difference([([0] * run_count, [1] * run_count)]).compute_test_interval(0.05)
    # The pass rates 1 - r and r give this outcome with probability r ** (2 * run_count).
    assert low == pytest.approx(2 * 0.025 ** (1 / (2 * run_count)) - 1, abs=tolerance)
    assert high == 1


def test_near_tie_on_wide_scale_gives_narrow_interval():
    tasks = np.random.default_rng(0).integers(78, 83, (6, 2, 3)).tolist()
    [result] = infer([Difference(tasks, (0, 100))])
    assert max(map(abs, result.test_interval)) < 2 < 15 < result.max_loss


def test_interval_for_new_tasks_contains_interval_for_these_tasks():
    difference = Difference([([0, 1, 0, 1], [1, 0, 1, 0.9])] * 12, (0, 1))
    low, high = difference.compute_test_interval(0.05)
    new_low, new_high = difference.generalize_to_new_tasks().compute_test_interval(0.05)
    assert new_low <= low < high <= new_high
