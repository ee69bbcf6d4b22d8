"""The distributions of scores on which `skillbench calibrate` simulates experiments."""

from collections.abc import Sequence
from math import inf
from statistics import NormalDist

import numpy as np

from skillbench.stats.sample import RANDOM_SEED, FloatArray

MAX_SCORE = 20
SCORE_VALUES = np.arange(MAX_SCORE + 1.0)

type Scenario = Sequence[tuple[FloatArray, FloatArray]]
"""For each task type, the probability mass function (PMF) over `SCORE_VALUES` in arms A and B."""


def make_normal_pmf(mean: float, sd: float, crash_probability: float = 0) -> FloatArray:
    """Return the PMF over `SCORE_VALUES` of a normal score that is rounded and clipped to them.

    With `crash_probability` the run crashes instead, and scores 0.
    """
    cdf = [NormalDist(mean, sd).cdf(edge) for edge in (-inf, *(SCORE_VALUES[:-1] + 0.5), inf)]
    crash_pmf = np.where(SCORE_VALUES == 0, crash_probability, 0)
    return np.asarray((1 - crash_probability) * np.diff(cdf) + crash_pmf, float)


def make_two_point_pmf(low: int, high: int, high_probability: float) -> FloatArray:
    """Return the PMF of a score that is `high` with `high_probability`, and otherwise `low`."""
    probabilities = [1 - high_probability, high_probability]
    return np.bincount([low, high], probabilities, MAX_SCORE + 1).astype(float)


def make_binary_task(pass_rate_a: float, pass_rate_b: float) -> tuple[FloatArray, FloatArray]:
    """Return both arms' PMFs for a task that scores `MAX_SCORE` on a pass and 0 on a failure."""
    return (
        make_two_point_pmf(0, MAX_SCORE, pass_rate_a),
        make_two_point_pmf(0, MAX_SCORE, pass_rate_b),
    )


# PyMC Labs' published control mean, effect and SD for each of five tasks.
PUBLISHED_TASKS = [
    (15.7, 1.67, 0.91),
    (16.7, 1.33, 1.29),
    (18.7, 0.67, 0.92),
    (5.7, 4.33, 3.41),
    (11.3, 4.33, 2.20),
]
CRASH_PROBABILITIES = {"rare_crash": 0.05, "some_crash": 0.1, "many_crash": 0.25}
BINARY_PASS_RATES = (0.95, 0.9, 0.1, 0.6, 0.3)

# The keys are the values of `skillbench calibrate --scores`.
SCENARIOS: dict[str, Scenario] = {
    "published": [
        (make_normal_pmf(mean, sd), make_normal_pmf(mean + effect, sd))
        for mean, effect, sd in PUBLISHED_TASKS
    ],
    "normal": [
        (make_normal_pmf(mean, sd), make_normal_pmf(mean, sd)) for mean, _, sd in PUBLISHED_TASKS
    ],
    "normal_loss": [
        (make_normal_pmf(mean, sd), make_normal_pmf(mean - 0.5, sd))
        for mean, _, sd in PUBLISHED_TASKS
    ],
    "crash": [(make_normal_pmf(16, 1, 0.2), make_normal_pmf(16, 1, 0.2))],
    **{
        name: [(make_normal_pmf(16, 1), make_normal_pmf(16, 1, probability))]
        for name, probability in CRASH_PROBABILITIES.items()
    },
    **{
        f"gain_{name}": [(make_normal_pmf(16, 1), make_normal_pmf(17, 1, probability))]
        for name, probability in CRASH_PROBABILITIES.items()
    },
    "tied": [(make_normal_pmf(20, 1), make_normal_pmf(20, 1))],
    "ceiling_crash": [make_binary_task(1, 0.75)],
    "unequal_spread": [(make_normal_pmf(10, 0.3), make_normal_pmf(10, 4))],
    "unequal_skew": [(make_normal_pmf(10, 0.01), make_two_point_pmf(9, 15, 0.5))],
    "binary": [make_binary_task(rate, rate) for rate in BINARY_PASS_RATES],
    "binary_loss": [make_binary_task(rate, rate - 0.1) for rate in BINARY_PASS_RATES],
    # A gain on one task in five, cancelled by a smaller loss on each of the others.
    "cancelling": [make_binary_task(0, 1)] + [make_binary_task(1, 0.75)] * 4,
    "mixed_tasks": [
        (make_normal_pmf(10, 1), make_normal_pmf(10 + effect, 1)) for effect in (-3, -1, 0, 1, 3)
    ],
}
# A failure may go unobserved in these, and then no interval but the worst-case bound can hold.
UNOBSERVED_FAILURE_SCENARIOS = frozenset(
    {*CRASH_PROBABILITIES, *(f"gain_{name}" for name in CRASH_PROBABILITIES)}
)
# Keyed by the counts of easy tasks, which both arms pass, and hard tasks, which go from 30% to 65%.
SCREENING_SCENARIOS: dict[tuple[int, int], Scenario] = {
    (easy_count, hard_count): (
        [make_binary_task(1, 1)] * easy_count + [make_binary_task(0.3, 0.65)] * hard_count
    )
    for easy_count, hard_count in [(16, 8), (24, 6)]
}
# The number of SkillsBench tasks, by passes out of three without and with skills, under Claude Code
# with Haiku 4.5 (github.com/rrrrr4788/skillsbench-lift-reanalysis).
SKILLSBENCH_TASK_COUNTS = {
    **{(0, 0): 18, (0, 1): 6, (0, 2): 6, (0, 3): 8},
    **{(1, 0): 4, (1, 1): 2, (1, 2): 1, (2, 3): 1, (3, 3): 1},
}
# Most real tasks are nearly always passed, or nearly always failed.
BETA_PRIOR_COUNT = 0.15
DRAWS_PER_SKILLSBENCH_TASK = 100


def make_skillsbench_scenario() -> Scenario:
    """Return task types whose pass rates are posterior draws for `SKILLSBENCH_TASK_COUNTS`."""
    task_counts = np.array(list(SKILLSBENCH_TASK_COUNTS.values())) * DRAWS_PER_SKILLSBENCH_TASK
    passes = np.repeat(list(SKILLSBENCH_TASK_COUNTS), task_counts, axis=0)
    rng = np.random.default_rng(RANDOM_SEED)
    pass_rates = rng.beta(passes + BETA_PRIOR_COUNT, 3 - passes + BETA_PRIOR_COUNT)
    return [make_binary_task(rate_a, rate_b) for rate_a, rate_b in pass_rates]
