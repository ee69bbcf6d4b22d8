"""Forecast what the runs that a study still needs will cost, and how long they will take."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from statistics import fmean

from skillbench.api.meter import RESERVATION_FACTOR
from skillbench.grading.scores import Scores
from skillbench.runner.machine import compute_run_concurrency
from skillbench.runner.simulated_user import estimate_max_user_usd
from skillbench.store.attempts import RunAttempts
from skillbench.study.plan import Plan
from skillbench.study.run_id import RunId
from skillbench.workflow.allocation import estimate_rep_counts
from skillbench.workflow.cost_guesses import (
    TYPICAL_RUNS,
    guess_judge_usd,
    guess_review_usd,
    guess_user_usd,
)
from skillbench.workflow.run_estimates import STATED_BASIS, RunEstimate, estimate_runs
from skillbench.workflow.screen import Screen

type RunCounts = Mapping[tuple[str, str], float]
"""A number of runs for each (task, arm). An expected number need not be an integer."""


@dataclass(frozen=True)
class Bill:
    """The expected further cost of a study in USD, by what is paid for."""

    runs_usd: float
    judge_usd: float
    user_usd: float
    review_usd: float
    screen_usd: float

    @property
    def total_usd(self) -> float:
        return sum(vars(self).values())


def count_runs(runs: Iterable[RunId]) -> Counter[tuple[str, str]]:
    """Count `runs` by (task, arm)."""
    return Counter((run.task, run.arm) for run in runs)


class CostModel:
    """Estimates the cost and duration of any number of runs of a paid plan's tasks and arms."""

    def __init__(
        self,
        plan: Plan,
        screen: Screen | None,
        scores: Scores | None,
        run_usd: float | None = None,
        run_seconds: float | None = None,
    ) -> None:
        """Read the store of `plan`. `run_usd` and `run_seconds` override every run's estimate.

        `screen` is the current screen, and `scores` the last paid scores.
        """
        self._plan = plan
        self._is_screen_due = plan.config.screen and not screen
        self._run_usd = run_usd
        self._run_seconds = run_seconds
        attempts_by_run = {
            run: list(RunAttempts.from_plan(plan, run).load_scorable().values())
            for run in plan.list_runs()
        }
        self._stored_counts = count_runs(run for run, items in attempts_by_run.items() if items)
        self._judged_counts = count_runs(
            run for run in _list_judged_runs(plan, scores) if attempts_by_run.get(run)
        )
        self.estimates: dict[tuple[str, str], RunEstimate] = {
            key: estimate._replace(
                usd=run_usd or estimate.usd, seconds=run_seconds or estimate.seconds
            )
            for key, estimate in estimate_runs(plan, attempts_by_run, screen).items()
        }
        """By (task, arm)."""

    def estimate_run_counts(self, max_reps: int) -> RunCounts:
        """Return the expected run counts of the study if the setting `reps` were `max_reps`."""
        rep_counts = estimate_rep_counts(self._plan, max_reps)
        return {(task, arm): rep_counts[task] for task, arm in self.estimates}

    def count_due_runs(self, run_counts: RunCounts) -> dict[tuple[str, str], float]:
        """Return `run_counts` less the runs that have a scorable attempt."""
        return {key: max(0, count - self._stored_counts[key]) for key, count in run_counts.items()}

    def estimate_bill(self, run_counts: RunCounts) -> Bill:
        """Estimate what a study with `run_counts` costs beyond what is already stored."""
        plan = self._plan
        due_counts = self.count_due_runs(run_counts)
        judge_usd = {task: guess_judge_usd(item, plan.config) for task, item in plan.tasks.items()}
        user_usd = {task: guess_user_usd(item, plan.config) for task, item in plan.tasks.items()}
        control_name = next(iter(plan.arms))
        return Bill(
            runs_usd=sum(count * self.estimates[key].usd for key, count in due_counts.items()),
            judge_usd=sum(
                max(0, count - self._judged_counts[task, arm]) * judge_usd[task]
                for (task, arm), count in run_counts.items()
            ),
            user_usd=sum(count * user_usd[task] for (task, _), count in due_counts.items()),
            review_usd=guess_review_usd(plan),
            screen_usd=sum(
                self.estimates[task, control_name].usd + judge_usd[task] + user_usd[task]
                for task in plan.tasks
                if self._is_screen_due
            ),
        )

    def compute_reservation_usd(self) -> float:
        """Return the part of the budget that must be free for the last run to start."""
        plan = self._plan
        user_usd = max(estimate_max_user_usd(plan, task_id) for task_id in plan.tasks)
        return RESERVATION_FACTOR * plan.config.run_budget_usd + user_usd

    def estimate_seconds(self, run_counts: RunCounts, core_count: int) -> float:
        """Estimate the wall time of the due runs in `run_counts` on `core_count` cores.

        It is limited by the number of concurrent runs, by the CPUs, or by the longest run.
        """
        plan = self._plan
        run_seconds = cpu_seconds = longest_seconds = 0.0
        for (task, arm), count in self.count_due_runs(run_counts).items():
            typical_run = TYPICAL_RUNS[plan.tasks[task].task.grader]
            seconds = self.estimates[task, arm].seconds
            cpu_count = min(plan.get_limits(task).cpus, core_count)
            run_seconds += count * seconds
            cpu_seconds += count * (
                seconds * typical_run.cpu_share * cpu_count + typical_run.measurement_seconds
            )
            longest_seconds = max(longest_seconds, seconds if count else 0)
        concurrent_run_count = compute_run_concurrency(plan, core_count)
        return max(run_seconds / concurrent_run_count, cpu_seconds / core_count, longest_seconds)

    def compute_mean_estimate(self, arm_name: str) -> RunEstimate:
        """Return the mean estimate for a run of `arm_name` over the tasks, with all its sources."""
        estimates = [self.estimates[task, arm_name] for task in self._plan.tasks]
        return RunEstimate(
            fmean(estimate.usd for estimate in estimates),
            fmean(estimate.seconds for estimate in estimates),
            ", and ".join(dict.fromkeys(estimate.basis for estimate in estimates)),
        )

    def describe_sources(self) -> dict[str, str]:
        """Return the source of the estimates `usd` and `seconds`, by arm if the arms differ."""
        basis_by_arm = {arm: self.compute_mean_estimate(arm).basis for arm in self._plan.arms}
        basis, *other_bases = set(basis_by_arm.values())
        if other_bases:
            basis = "; ".join(f"{arm}: {source}" for arm, source in basis_by_arm.items())
        return {
            "usd": STATED_BASIS if self._run_usd else basis,
            "seconds": STATED_BASIS if self._run_seconds else basis,
        }


def _list_judged_runs(plan: Plan, scores: Scores | None) -> list[RunId]:
    """Return the runs of `plan` for which `scores` has a reply of the current `judge_model`."""
    if not scores or scores.design.judge_model != plan.config.judge_model:
        return []
    return [
        scored.run.run_id
        for scored in scores.runs
        if not scored.judge_error
        and scored.run.key == plan.keys.get(scored.run.task, {}).get(scored.run.arm)
    ]
