"""Guess what a run and the calls of `judge_model` cost, from token counts and a model's price."""

from typing import NamedTuple

from skillbench.graders.registry import create_grader
from skillbench.grading.review import list_review_batches
from skillbench.store.records import Tokens
from skillbench.study.config import Config, Effort
from skillbench.study.models import CACHE_WRITE_FACTOR, get_price
from skillbench.study.plan import Plan, TaskAssignment
from skillbench.tasks.task import GraderName


class TypicalRun(NamedTuple):
    """A run at medium effort. Each pair is (without a skill, with one)."""

    tokens: tuple[Tokens, Tokens]
    seconds: tuple[float, float]
    cpu_share: float
    """The fraction of `seconds` for which it holds its CPUs."""
    measurement_seconds: float


# On the default model these give PyMC Labs' published means, $0.43 and $0.71.
CODING_TOKENS = (
    Tokens(cache_write=40_000, cache_read=300_000, output=30_000),
    Tokens(cache_write=100_000, cache_read=1_600_000, output=30_000),
)
# The context sizes, like the durations below, are medians of public skill-creator benchmarks.
EVAL_TOKENS = (
    Tokens(cache_write=36_000, cache_read=200_000, output=10_000),
    Tokens(cache_write=61_000, cache_read=450_000, output=13_000),
)
# Two requests, the second cached.
TRIGGER_TOKENS = Tokens(cache_write=12_000, cache_read=10_000, output=900)
TYPICAL_RUNS: dict[GraderName, TypicalRun] = {
    "posterior": TypicalRun(CODING_TOKENS, (271, 233), 0.6, 10),
    "command": TypicalRun(CODING_TOKENS, (271, 233), 0.3, 10),
    "expectations": TypicalRun(EVAL_TOKENS, (200, 225), 0.1, 2),
    "triggers": TypicalRun((TRIGGER_TOKENS, TRIGGER_TOKENS), (5, 5), 0.2, 0),
}
EFFORT_FACTORS: dict[Effort, float] = {"low": 0.6, "medium": 1, "high": 1.5, "xhigh": 2, "max": 3}
"""Unmeasured multipliers for a run's duration, output tokens and cache reads."""
JUDGE_TOKENS = Tokens(input=12_000, output=2_000)
REVIEW_TOKENS = Tokens(input=15_000, output=4_000)
"""For one batch of evals."""
USER_TOKENS = Tokens(input=4_000, output=500)
"""For all the simulated user's calls in one run."""


def guess_run_usd(
    grader: GraderName, model: str, effort: Effort, config: Config, *, has_skills: bool
) -> float:
    """Guess the cost of one run of a task that has `grader`, up to `run_budget_usd`."""
    without_skill, with_skill = TYPICAL_RUNS[grader].tokens
    tokens = with_skill if has_skills else without_skill
    return min(_compute_usd(tokens, model, config, EFFORT_FACTORS[effort]), config.run_budget_usd)


def guess_run_seconds(grader: GraderName, effort: Effort, *, has_skills: bool) -> float:
    """Guess the duration of one run of a task that has `grader`."""
    without_skill, with_skill = TYPICAL_RUNS[grader].seconds
    return (with_skill if has_skills else without_skill) * EFFORT_FACTORS[effort]


def guess_judge_usd(assignment: TaskAssignment, config: Config) -> float:
    """Guess the cost of judging one run of `assignment`. It is 0 if no judge is used."""
    if not (config.judge_model and create_grader(assignment.task).uses_judge):
        return 0
    return _compute_usd(JUDGE_TOKENS, config.judge_model, config)


def guess_user_usd(assignment: TaskAssignment, config: Config) -> float:
    """Guess the cost of the simulated user in one run of `assignment`. It is 0 without one."""
    if not (config.judge_model and assignment.max_user_replies):
        return 0
    return _compute_usd(USER_TOKENS, config.judge_model, config)


def guess_review_usd(plan: Plan) -> float:
    """Guess the cost of reviewing the evals of `plan` that have no review yet."""
    config = plan.config
    if not config.judge_model:
        return 0
    return len(list_review_batches(plan)) * _compute_usd(REVIEW_TOKENS, config.judge_model, config)


def _compute_usd(tokens: Tokens, model: str, config: Config, effort_factor: float = 1) -> float:
    """Return the cost of `tokens` on `model`, with output and cache reads times `effort_factor`."""
    price = get_price(model, config.prices)
    prompt_cost = (tokens.input + CACHE_WRITE_FACTOR * tokens.cache_write) * price.input
    turn_cost = tokens.cache_read * price.cache_read + tokens.output * price.output
    return (prompt_cost + effort_factor * turn_cost) / 1e6
