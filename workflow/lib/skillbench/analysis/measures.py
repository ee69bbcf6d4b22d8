"""The quantities that are compared between arms, and a table of their values by task and arm."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from math import inf
from typing import Literal

from skillbench.analysis.records import Unit
from skillbench.graders.records import QUALITY, Metric
from skillbench.grading.scores import Design, ScoredRun, Scores
from skillbench.stats import IncompleteDifference, UnknownScore
from skillbench.stats.missing import PartialScores, compute_mean_range
from skillbench.stats.sample import Scale, TaskScores
from skillbench.study.arms import ArmPair


@dataclass(frozen=True)
class Measure:
    """A numeric property of every run: a grader's metric, soundness or a resource."""

    name: str
    label: str
    unit: Unit
    get_value: Callable[[ScoredRun], float]
    """Return a run's value, which is provisional if `get_bounds` returns bounds."""
    get_bounds: Callable[[ScoredRun], Scale | None] = lambda _: None
    """Return the minimum and maximum of a run's value, or None if the value is exact."""
    scale: Scale = (0, inf)
    role: Literal["quality", "summary", "criterion", "sound", "resource"] = "resource"
    includes_style: bool = False

    @property
    def lower_is_better(self) -> bool:
        return self.role == "resource"

    def get_value_or_unknown(self, run: ScoredRun) -> float | UnknownScore:
        """Return the value of `run`, or an `UnknownScore` if its bounds leave it undetermined."""
        bounds = self.get_bounds(run)
        if bounds and bounds[0] < bounds[1]:
            return UnknownScore(*bounds, self.get_value(run))
        return self.get_value(run)


def _get_standalone_cost(run: ScoredRun) -> float:
    """Return what `run` would have cost alone, in USD. Its attempt must have recorded that."""
    cost_usd = run.run.attempt.standalone_cost_usd
    assert cost_usd is not None
    # A rank test would detect a floating-point error that depends on the order of a sum.
    return round(cost_usd, 10)


def _get_standalone_bounds(run: ScoredRun) -> Scale | None:
    """Return bounds on the standalone cost in USD if a limit of `run` cut a reply short."""
    attempt = run.run.attempt
    if attempt.outcome not in ("timeout", "allowance") or not attempt.unknown_usd:
        return None
    return _get_standalone_cost(run), _get_standalone_cost(run) + attempt.unknown_usd


def _get_charge_bounds(run: ScoredRun) -> Scale | None:
    """Return the minimum and maximum charge for `run` in USD, or None if it is exact."""
    attempt = run.run.attempt
    if attempt.cost_known:
        return None
    return attempt.cost_usd - (attempt.unknown_usd or attempt.cost_usd), attempt.cost_usd


SOUNDNESS = Measure(
    "sound",
    "share of sound answers",
    "share",
    get_value=lambda run: int(run.score.sound is True),
    get_bounds=lambda run: (0, 1) if run.score.sound is None else None,
    scale=(0, 1),
    role="sound",
)
STANDALONE_COST = Measure(
    "cost_usd", "cost of a run", "usd", _get_standalone_cost, _get_standalone_bounds
)
CHARGED_COST = replace(
    STANDALONE_COST, get_value=lambda run: run.run.attempt.cost_usd, get_bounds=_get_charge_bounds
)
"""The ledger's charge, which depends on what other runs left in the API's prompt cache."""
RESOURCE_MEASURES = {
    "cost": STANDALONE_COST,
    "tokens": Measure(
        "tokens",
        "tokens of a run",
        "tokens",
        lambda run: run.run.attempt.tokens.prompt + run.run.attempt.tokens.output,
    ),
    "time": Measure(
        "wall_seconds", "time of a run", "seconds", lambda run: run.run.attempt.wall_seconds
    ),
    "tries": Measure("tries", "tries in a run", "tries", lambda run: run.run.attempt.tries),
}
"""Keyed by the value of the `outcome` setting that selects the measure."""


def _convert_metric(metric: Metric) -> Measure:
    """Return the measure that reads the grader's `metric` from a run's score."""
    return Measure(
        metric.name,
        metric.label,
        "share" if metric.scale == (0, 1) else "points",
        get_value=lambda run: run.score.metrics[metric.name],
        get_bounds=lambda run: run.score.bounds.get(metric.name),
        scale=metric.scale,
        role=metric.role,
        includes_style=metric.style,
    )


def build_measures(design: Design) -> dict[str, Measure]:
    """Return the measures of `design` by name: its metrics, soundness, then the resources."""
    measures = (*map(_convert_metric, design.metrics), SOUNDNESS, *RESOURCE_MEASURES.values())
    return {measure.name: measure for measure in measures}


def get_outcome_measure(design: Design) -> Measure:
    """Return the measure that `design.outcome` selects to decide the verdict."""
    return RESOURCE_MEASURES.get(design.outcome) or build_measures(design)[design.outcome]


class RunTable:
    """A study's runs indexed by task and arm, in the design's order regardless of input order."""

    def __init__(self, scores: Scores) -> None:
        self.scores = scores
        self.design = scores.design
        self.has_standalone_costs = all(
            run.run.attempt.standalone_cost_usd is not None for run in scores.runs
        )
        # A mixture would favor the arm whose runs are charges, which shared cache reads reduce.
        self.cost = STANDALONE_COST if self.has_standalone_costs else CHARGED_COST
        """The cost that is compared: the charge for all runs if any lacks a standalone cost."""
        self.measures = build_measures(self.design) | {self.cost.name: self.cost}
        self.resources = [self.measures[measure.name] for measure in RESOURCE_MEASURES.values()]
        self.outcome = self.measures[get_outcome_measure(self.design).name]
        self.answer_measure = (
            self.measures[QUALITY] if self.outcome.lower_is_better else self.outcome
        )
        """The measure that decides whether the answers are better. Never a resource."""
        self.margin = self.design.effective_margin
        self._missing_reps: dict[tuple[str, str], list[int]] = defaultdict(list)
        for missing_run in sorted(scores.missing, key=lambda run: run.rep):
            self._missing_reps[missing_run.task, missing_run.arm].append(missing_run.rep)
        self._runs: dict[tuple[str, str], list[ScoredRun]] = defaultdict(list)
        for run in sorted(scores.runs, key=lambda run: run.run.rep):
            self._runs[run.run.task, run.run.arm].append(run)

    def list_arm_runs(self, *arms: str) -> list[ScoredRun]:
        """List the runs of `arms`, or of every arm if none is named, by task, arm and rep."""
        arms = arms or tuple(arm.name for arm in self.design.arms)
        return [run for task in self.design.tasks for arm in arms for run in self._runs[task, arm]]

    def get_values(self, measure: Measure, task: str, arm: str) -> list[float]:
        """Return the value of `measure`, exact or provisional, for each run of `arm` on `task`."""
        return [measure.get_value(run) for run in self._runs[task, arm]]

    def list_scores(self, measure: Measure, task: str, arm: str) -> PartialScores:
        """List the values of `measure` for `arm` on `task` by rep, with missing runs as unknown.

        A resource that is not the outcome decides nothing, so it has only the recorded values.
        """
        if measure.lower_is_better and measure is not self.outcome:
            return self.get_values(measure, task, arm)
        scores = list(map(measure.get_value_or_unknown, self._runs[task, arm]))
        for rep in self._missing_reps[task, arm]:
            scores.insert(rep, UnknownScore())
        return scores

    def compute_mean_range(self, measure: Measure, tasks: Iterable[str], arm: str) -> Scale | None:
        """Return the range of the mean of `arm` on `tasks`, or None if no score is provisional."""
        task_scores = [
            self.list_scores(measure, task, arm) for task in tasks if self._runs[task, arm]
        ]
        return compute_mean_range(task_scores, measure.scale) if task_scores else None

    def list_tied_tasks(self) -> list[str]:
        """List the tasks that `adaptive_reps` did not repeat."""
        if not self.design.adaptive_reps:
            return []
        first_arm = self.design.arms[0].name
        return [
            task
            for task in self.design.tasks
            if len(self._runs[task, first_arm]) + len(self._missing_reps[task, first_arm]) == 1
        ]

    def get_paired_values(self, measure: Measure, pair: ArmPair) -> dict[str, TaskScores]:
        """Return the control's and the arm's values for each task that has a run in both."""
        values_by_task = {
            task: (
                self.get_values(measure, task, pair.control),
                self.get_values(measure, task, pair.arm),
            )
            for task in self.design.tasks
        }
        return {task: values for task, values in values_by_task.items() if all(values)}

    def compute_difference(
        self, measure: Measure, pair: ArmPair, tasks: Iterable[str] | None = None
    ) -> IncompleteDifference:
        """Compute arm minus control in `measure`, allowing for missing runs and unknown values.

        `tasks` defaults to all. Raise ValueError if no task has a run in both arms.
        """
        task_scores = (
            (
                self.list_scores(measure, task, pair.control),
                self.list_scores(measure, task, pair.arm),
            )
            for task in (self.design.tasks if tasks is None else tasks)
        )
        return IncompleteDifference(
            filter(all, task_scores),
            measure.scale,
            lower_is_better=measure.lower_is_better,
            is_adaptive=self.design.adaptive_reps,
        )

    def list_contamination(self, pair: ArmPair) -> tuple[str, ...]:
        """List "RUN_ID: REASON" for each failed isolation check in either arm of `pair`."""
        return tuple(
            f"{run.run.run_id}: {reason}"
            for run in self.list_arm_runs(pair.control, pair.arm)
            for reason in run.contamination
        )

    def list_blocking_reasons(self, pair: ArmPair) -> tuple[str, ...]:
        """List why `pair` cannot be compared, or return () if it can.

        The reasons are its failed isolation checks, or else that no task has a run in both arms.
        """
        if contamination := self.list_contamination(pair):
            return contamination
        return () if self.get_paired_values(SOUNDNESS, pair) else ("no task has a run in both",)
