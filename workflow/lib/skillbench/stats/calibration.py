"""Measure the error rates of the verdict by applying it to simulated experiments."""

from collections import Counter
from collections.abc import Iterator
from copy import replace
from dataclasses import dataclass
from math import sqrt
from typing import NamedTuple

import numpy as np

from skillbench.stats.adaptive import allocate_reps
from skillbench.stats.difference import Difference
from skillbench.stats.inference import Inference, infer
from skillbench.stats.sample import FloatArray, IntArray
from skillbench.stats.scenarios import MAX_SCORE, SCORE_VALUES, Scenario
from skillbench.stats.sequential import compute_first_interim_rep_count

ALPHA = 0.05
TARGET_POWER = 0.8
MAX_SEARCHED_REP_COUNT = 30
# A true difference smaller than this is rounding error.
EFFECT_TOLERANCE = 1e-9


@dataclass(frozen=True)
class SimulationDesign:
    """The size and the options of each simulated experiment."""

    task_count: int
    rep_count: int
    stop_early: bool = False
    """Whether to run interim checks, with `rep_count` as the maximum."""
    sample_tasks: bool = False
    """Whether to draw the task types at random, instead of cycling through them."""
    new_tasks: bool = False
    """Whether to test the claim about new tasks, which requires `sample_tasks`."""
    screen: bool = False
    """Whether to keep only the tasks on which one extra run of A scores below `MAX_SCORE`."""
    adaptive_reps: bool = False
    """Whether `allocate_reps` chooses each task's reps, with `rep_count` as the maximum."""


@dataclass(frozen=True)
class CalibrationResult:
    """Rates over the simulated experiments. An error rate is None if that error is impossible.

    `helps` and `harms` are judged on the tasks that they are about: those that the screen kept, or
    that adaptive reps repeated.
    """

    simulation_count: int
    helps_rate: float
    harms_rate: float
    false_alarm_rate: float | None
    """The rate of a false `helps` or `harms`, when B's win probability on all tasks is 0.5."""
    wrong_direction_rate: float | None
    """The same rate in any other scenario."""
    false_no_worse_rate: float | None
    """The rate at which `--require no_worse` is met, when the margin equals the true mean loss."""
    coverage: float
    """The rate at which the worst-case bound contains the true difference in means."""
    test_coverage: float
    """The same rate for the test's interval."""
    mean_estimate: float
    mean_true_delta: float
    mean_run_count: float

    @property
    def max_error_rate(self) -> float:
        """`ALPHA` plus three Monte Carlo standard errors."""
        return ALPHA + 3 * sqrt(ALPHA * (1 - ALPHA) / self.simulation_count)

    @property
    def is_calibrated(self) -> bool:
        """Whether the verdicts and the worst-case bound are within `max_error_rate`."""
        error_rates = (
            self.false_alarm_rate,
            self.wrong_direction_rate,
            self.false_no_worse_rate,
            1 - self.coverage,
        )
        return max(rate or 0 for rate in error_rates) <= self.max_error_rate

    @property
    def is_test_interval_calibrated(self) -> bool:
        """Whether the test's interval is within `max_error_rate`."""
        return 1 - self.test_coverage <= self.max_error_rate


class _Experiment(NamedTuple):
    """One simulated experiment, and the truth about it."""

    result: Inference | None
    """None if the screen kept no task."""
    run_count: int
    true_delta: float = 0
    true_advantage: float = 0
    """B's probability of a win minus that of a loss, on the tasks that the verdict is about."""


def simulate_experiments(
    scenario: Scenario, design: SimulationDesign, simulation_count: int, seed: int = 0
) -> CalibrationResult:
    """Draw `simulation_count` experiments from `scenario`, and return the rates of their verdicts.

    Each experiment gets the verdict that a study with the same `design` would get.
    """
    simulator = _Simulator(scenario, design)
    margin = simulator.margin
    totals: Counter[str] = Counter()
    estimates, true_deltas = [], []
    for result, run_count, true_delta, true_advantage in simulator.generate_experiments(
        simulation_count, seed
    ):
        totals["runs"] += run_count
        if result is None:
            continue
        verdict = result.verdict()
        totals[verdict] += 1
        claimed_sign = {"helps": 1, "harms": -1}.get(verdict)
        totals["false"] += bool(claimed_sign and claimed_sign * true_advantage < EFFECT_TOLERANCE)
        if margin is not None and -true_delta >= margin - EFFECT_TOLERANCE:
            totals["false_no_worse"] += "no_worse" in result.list_satisfied_verdicts(margin)
        for name, (low, high) in (("miss", result.interval), ("test_miss", result.test_interval)):
            totals[name] += not low - EFFECT_TOLERANCE <= true_delta <= high + EFFECT_TOLERANCE
        estimates.append(result.difference.delta)
        true_deltas.append(true_delta)

    def get_rate(name: str) -> float:
        return totals[name] / simulation_count

    return CalibrationResult(
        simulation_count=simulation_count,
        helps_rate=get_rate("helps"),
        harms_rate=get_rate("harms"),
        false_alarm_rate=get_rate("false") if simulator.is_null_true else None,
        wrong_direction_rate=None if simulator.is_null_true else get_rate("false"),
        false_no_worse_rate=None if margin is None else get_rate("false_no_worse"),
        coverage=1 - get_rate("miss"),
        test_coverage=1 - get_rate("test_miss"),
        mean_estimate=float(np.mean(estimates or 0)),
        mean_true_delta=float(np.mean(true_deltas or 0)),
        mean_run_count=get_rate("runs"),
    )


def find_smallest_powered_design(
    scenario: Scenario, design: SimulationDesign, simulation_count: int, seed: int = 0
) -> SimulationDesign:
    """Add reps to `design` until its rate of `helps` reaches `TARGET_POWER`, and return it.

    The search ends at `MAX_SEARCHED_REP_COUNT`, since a screen or a tie can discard the effect.
    """
    while design.rep_count < MAX_SEARCHED_REP_COUNT:
        experiments = _Simulator(scenario, design).generate_experiments(simulation_count, seed)
        verdicts = [experiment.result.verdict() for experiment in experiments if experiment.result]
        if verdicts.count("helps") >= TARGET_POWER * simulation_count:
            break
        design = replace(design, rep_count=design.rep_count + 1)
    return design


class _Simulator:
    """Draws experiments of one design from one scenario."""

    def __init__(self, scenario: Scenario, design: SimulationDesign) -> None:
        pmfs = np.array(scenario)
        self._design = design
        self._cdfs = pmfs.cumsum(axis=2)[:, :, :-1]
        self._deltas = (pmfs[:, 1] - pmfs[:, 0]) @ SCORE_VALUES
        signs = np.sign(SCORE_VALUES[:, None] - SCORE_VALUES)
        self._advantages = (pmfs[:, 1] @ signs * pmfs[:, 0]).sum(axis=1)
        type_count = len(scenario) if design.sample_tasks else design.task_count
        self._population = np.arange(type_count) % len(scenario)
        self.is_null_true = abs(self._advantages[self._population].mean()) < EFFECT_TOLERANCE
        delta = float(self._deltas[self._population].mean())
        self.margin = -delta if delta < -EFFECT_TOLERANCE else None
        """The true mean loss, which is the hardest margin for `no_worse`. None if there is none."""

    def generate_experiments(self, simulation_count: int, seed: int) -> Iterator[_Experiment]:
        """Yield `simulation_count` experiments, drawn with `seed`."""
        design = self._design
        rng = np.random.default_rng(seed)
        for _ in range(simulation_count):
            task_types = self._population
            if design.sample_tasks:
                task_types = rng.choice(self._population, design.task_count)
            screen_run_count = 0
            if design.screen:
                screen_run_count = design.task_count
                task_types = task_types[self._draw_scores(task_types, 1, rng)[:, 0, 0] < MAX_SCORE]
            if not len(task_types):
                yield _Experiment(None, screen_run_count)
                continue
            result, rep_counts = self._analyze_scores(
                self._draw_scores(task_types, design.rep_count, rng)
            )
            if design.new_tasks:
                task_types = claimed_types = self._population
            else:
                claimed_types = task_types[rep_counts == rep_counts.max()]
            yield _Experiment(
                result,
                screen_run_count + 2 * int(rep_counts.sum()),
                float(self._deltas[task_types].mean()),
                float(self._advantages[claimed_types].mean()),
            )

    def _draw_scores(
        self, task_types: IntArray, rep_count: int, rng: np.random.Generator
    ) -> FloatArray:
        """Draw scores for `task_types`, indexed by task, arm and rep."""
        quantiles = rng.random((len(task_types), 2, rep_count, 1))
        return SCORE_VALUES[(quantiles >= self._cdfs[task_types, :, None]).sum(axis=3)]

    def _analyze_scores(self, scores: FloatArray) -> tuple[Inference, IntArray]:
        """Test as many of `scores` as the design would run. Also return each task's rep count."""
        design = self._design
        max_reps = design.rep_count
        planned_rep_counts = np.full(len(scores), max_reps)
        if design.adaptive_reps:
            allocation = allocate_reps(dict(enumerate(scores[:, :, 0].tolist())), max_reps)
            planned_rep_counts = np.array(list(allocation.values()))
        first_check = compute_first_interim_rep_count(max_reps) if design.stop_early else max_reps
        for rep_count in range(first_check, max_reps + 1):
            rep_counts = np.minimum(planned_rep_counts, rep_count)
            tasks = [
                task[:, :count].tolist() for task, count in zip(scores, rep_counts, strict=True)
            ]
            difference = Difference(tasks, (0, MAX_SCORE), is_adaptive=design.adaptive_reps)
            if design.new_tasks:
                difference = difference.generalize_to_new_tasks()
            [result] = infer([difference], ALPHA, max_reps=max_reps if design.stop_early else None)
            if rep_count == max_reps or result.can_stop_early(self.margin):
                break
        return result, rep_counts
