"""Combine the cost and the power of a paid study into the forecast that `skillbench plan` gives."""

from math import inf
from statistics import fmean

from pydantic import Field

from skillbench.analysis.measures import Measure, build_measures, get_outcome_measure
from skillbench.graders.records import QUALITY
from skillbench.grading.design import build_design
from skillbench.grading.scores import Scores
from skillbench.records import FrozenModel
from skillbench.runner.machine import compute_run_concurrency
from skillbench.store.attempts import get_ledger
from skillbench.store.migrations import load_record
from skillbench.study.plan import Plan
from skillbench.workflow.allocation import count_max_runs, find_rep_counts
from skillbench.workflow.amounts import OutcomeScale
from skillbench.workflow.cost_forecast import CostModel
from skillbench.workflow.power_forecast import PowerModel
from skillbench.workflow.run_estimates import RunEstimate
from skillbench.workflow.screen import load_current_screen


class Assumptions(FrozenModel):
    """The inputs of a forecast, each named after its flag of `skillbench plan`.

    If `usd`, `seconds` or `sd` is None, it is estimated from stored paid runs or the screen, or
    else guessed.
    """

    usd: float | None = None
    """The cost of one run."""
    seconds: float | None = None
    """The duration of one run."""
    sd: str | None = None
    """The SD of the outcome between runs of one task and arm, as typed."""
    effect: str | None = None
    """A difference in the outcome for which to compute the required reps, as typed."""
    power: float = 0.8
    cores: int = 2


class Requirement(FrozenModel):
    """The size and the cost of a study that can reach some verdict."""

    rep_count: int = Field(alias="reps")
    run_count: int = Field(alias="runs")
    usd: float
    """The expected cost of all that is not stored yet."""


class Forecast(FrozenModel):
    """A study's expected cost, duration and power. `skillbench plan --json` prints it.

    Effects and the margin are on the outcome's own scale, so that a share is from 0 to 1.
    """

    planned_run_count: int = Field(alias="runs_planned")
    """Under `adaptive_reps`, the expected number until the first rep has been graded."""
    due_run_count: int = Field(alias="runs_to_buy")
    """The planned runs that have no scorable attempt yet."""
    usd: float
    """The expected cost of the due runs, without the calls of `judge_model`."""
    run_usd_by_arm: dict[str, float]
    """The mean expected cost of one run."""
    judge_usd: float
    user_usd: float
    review_usd: float
    screen_usd: float
    """The expected cost of a screen that is configured and has not been run."""
    total_usd: float
    """The sum of `usd`, `judge_usd`, `user_usd`, `review_usd` and `screen_usd`."""
    usd_at_cap: float
    """The cost if every run that may be due spends `run_budget_usd`."""
    spent_usd: float
    budget_usd: float
    budget_needed_usd: float
    """The sum of `spent_usd`, `total_usd` and the last run's budget reservation."""
    seconds: float
    """The expected wall time of the due runs."""
    concurrent_run_count: int = Field(alias="runs_at_once")
    outcome: str
    scale: OutcomeScale = Field(exclude=True)
    smallest_detectable_effect: float | None
    """None if the runs are too few to detect any effect that the outcome's scale can hold."""
    effect: float | None
    """`Assumptions.effect`, as it was read."""
    required_rep_count: int | None = Field(alias="reps_needed")
    """The reps that detect `effect`. None if that is unset or needs too many."""
    effect_requirement: Requirement | None = Field(alias="needed_for_effect")
    margin: float
    no_worse_rep_count: int | None = Field(alias="reps_for_no_worse")
    """The reps that show `no_worse` for equal arms. None if that verdict is unattainable."""
    no_worse_requirement: Requirement | None = Field(alias="needed_for_no_worse")
    screen_pass_rate: float | None = Field(alias="screen_passed")
    """The fraction of tasks that the control passed in the screen. None without a screen."""
    basis: dict[str, str]
    """The source of each of the estimates `usd`, `seconds` and `sd`."""
    notes: tuple[str, ...]


def compute_forecast(plan: Plan, assumptions: Assumptions) -> Forecast:
    """Estimate the power of the paid `plan`, and the cost and duration of what it still needs.

    Raise `UserError` if `assumptions.effect` or `assumptions.sd` is invalid for the outcome.
    """
    config = plan.config
    screen = load_current_screen(plan)
    scores = _load_paid_scores(plan)
    costs = CostModel(plan, screen, scores, assumptions.usd, assumptions.seconds)
    power = PowerModel(plan, screen, scores, assumptions.power)

    run_counts = costs.estimate_run_counts(config.reps)
    bill = costs.estimate_bill(run_counts)
    due_run_count = round(sum(costs.count_due_runs(run_counts).values()))
    max_counts = (
        dict.fromkeys(run_counts, config.reps) if find_rep_counts(plan) is None else run_counts
    )
    max_due_run_count = min(sum(costs.count_due_runs(max_counts).values()), count_max_runs(plan))
    spent_usd = get_ledger(plan).get_spent_usd()
    reserved_usd = costs.compute_reservation_usd() if due_run_count else 0
    estimate_by_arm = {arm: costs.compute_mean_estimate(arm) for arm in plan.arms}
    control_estimate = next(iter(estimate_by_arm.values()))

    design = build_design(plan)
    scale = _create_scale(get_outcome_measure(design), control_estimate)
    effect, stated_sd = (
        None if text is None else scale.parse_amount(text, flag)
        for flag, text in (("--effect", assumptions.effect), ("--sd", assumptions.sd))
    )
    sds = power.estimate_sds(scale, stated_sd)
    effect_reps = power.compute_effect_reps(effect, sds) if effect else None
    # `no_worse` is a verdict on the answers, even if the outcome is a resource such as cost.
    answer_scale, answer_sds = scale, sds
    if scale.measure.lower_is_better:
        answer_scale = _create_scale(build_measures(design)[QUALITY], control_estimate)
        answer_sds = power.estimate_sds(answer_scale)
    no_worse_reps = power.compute_no_worse_reps(answer_scale, answer_sds)
    pass_rate = fmean(not task.has_headroom for task in screen.tasks.values()) if screen else None

    return Forecast(
        planned_run_count=round(sum(run_counts.values())),
        due_run_count=due_run_count,
        usd=round(bill.runs_usd, 2),
        run_usd_by_arm={arm: round(estimate.usd, 4) for arm, estimate in estimate_by_arm.items()},
        judge_usd=round(bill.judge_usd, 4),
        user_usd=round(bill.user_usd, 4),
        review_usd=round(bill.review_usd, 4),
        screen_usd=round(bill.screen_usd, 2),
        total_usd=round(bill.total_usd, 2),
        usd_at_cap=max_due_run_count * config.run_budget_usd,
        spent_usd=spent_usd,
        budget_usd=config.budget_usd,
        budget_needed_usd=round(spent_usd + bill.total_usd + reserved_usd, 2),
        seconds=round(costs.estimate_seconds(run_counts, assumptions.cores)),
        concurrent_run_count=compute_run_concurrency(plan, assumptions.cores),
        outcome=config.outcome,
        scale=scale,
        smallest_detectable_effect=power.compute_detectable_effect(scale, sds),
        effect=effect,
        required_rep_count=effect_reps,
        effect_requirement=_estimate_requirement(costs, effect_reps),
        margin=power.get_margin(answer_scale),
        no_worse_rep_count=no_worse_reps,
        no_worse_requirement=_estimate_requirement(costs, no_worse_reps),
        screen_pass_rate=pass_rate,
        basis=costs.describe_sources() | {"sd": sds.basis},
        notes=plan.notes,
    )


def _load_paid_scores(plan: Plan) -> Scores | None:
    """Load the last scores, or return None if there are none or they are a rehearsal's."""
    if not plan.paths.scores_file.exists():
        return None
    scores = load_record(Scores, plan.paths.scores_file)
    return None if scores.design.rehearsal else scores


def _create_scale(measure: Measure, control_estimate: RunEstimate) -> OutcomeScale:
    """Return the scale of `measure`. That of cost or time extends to `control_estimate`."""
    resource_extents = {"usd": control_estimate.usd, "seconds": control_estimate.seconds}
    if measure.lower_is_better:
        return OutcomeScale(measure, resource_extents.get(measure.unit, inf))
    return OutcomeScale(measure, measure.scale[1] - measure.scale[0])


def _estimate_requirement(costs: CostModel, rep_count: int | None) -> Requirement | None:
    """Return the size and the cost of the study with `rep_count` reps, or None if that is None."""
    if rep_count is None:
        return None
    run_counts = costs.estimate_run_counts(rep_count)
    return Requirement(
        rep_count=rep_count,
        run_count=round(sum(run_counts.values())),
        usd=round(costs.estimate_bill(run_counts).total_usd, 2),
    )
