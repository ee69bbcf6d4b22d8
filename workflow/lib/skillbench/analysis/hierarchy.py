"""Fit the model in `hierarchy.json`: partially pooled task effects, and the effect on a new task.

For each comparison, in units of a quarter of the outcome's scale:

    effect[task] ~ Normal(mean, tau)          mean ~ Normal(0, 1)     tau ~ HalfNormal(0.5)
    noise[task]  ~ LogNormal(log typical, 0.5)                        typical ~ LogNormal(-1, 1)
    difference[task] ~ Normal(effect[task], noise[task] * sqrt(1 / control runs + 1 / arm runs))

The noise is estimated from the variance within arms alone. Each parameter can then be sampled
directly, from a grid or a normal, without MCMC (Gelman et al., Bayesian Data Analysis, 5.4).
"""

from collections.abc import Collection
from statistics import fmean

import numpy as np
from scipy.special import ndtr, softmax

from skillbench.analysis.decisions import Decision, decide_verdicts
from skillbench.analysis.measures import RunTable
from skillbench.analysis.records import Hierarchy, PooledComparison, PosteriorEstimate
from skillbench.analysis.sentences import get_rehearsal_notice
from skillbench.formatting.qualifiers import qualify_sentence
from skillbench.grading.scores import Scores
from skillbench.stats.sample import RANDOM_SEED, FloatArray, TaskScores
from skillbench.study.arms import ArmPair

NOISE_DRAW_COUNT = 200
DRAWS_PER_NOISE_DRAW = 40
LOG_NOISE_GRID = np.linspace(-9, 3, 600)
TAU_GRID = np.linspace(0.002, 2, 200) ** 2
# With fewer tasks, the prior rather than the data determines tau.
MIN_TASK_COUNT = 3
UNITS_PER_SCALE = 4
MODEL_DESCRIPTION = (
    "The hierarchical model pulls each task's difference towards the others'. It takes scores to "
    "be normal and rests on its priors, so its estimates describe the runs and are no verdict."
)


def fit_hierarchy(scores: Scores) -> Hierarchy:
    """Fit the hierarchical model to each comparison in `scores`. The sampling is seeded."""
    design = scores.design
    table = RunTable(scores)
    decisions = decide_verdicts(table)
    return Hierarchy(
        rehearsal=design.rehearsal,
        notice=get_rehearsal_notice(design),
        outcome=design.outcome,
        probability=1 - design.alpha,
        comparisons=tuple(
            _fit_comparison(table, pair, decisions.get(pair)) for pair in design.pairs
        ),
    )


def _fit_comparison(table: RunTable, pair: ArmPair, decision: Decision | None) -> PooledComparison:
    """Fit the model to `pair`, or return a record without estimates that says why it cannot be.

    `decision` is None if `pair` has blocking reasons. The new-task estimates are set only if
    `decision.generalizes_to_new_tasks`.
    """
    design = table.design
    scores_by_task = table.get_paired_values(table.outcome, pair)
    if reason := _get_withholding_reason(table, scores_by_task.values(), decision):
        sentence = qualify_sentence(
            f"The hierarchical model is withheld: {reason}.", is_rehearsal=design.rehearsal
        )
        return PooledComparison(
            control=pair.control, arm=pair.arm, withheld=reason, sentence=sentence
        )

    scale_width = table.outcome.scale[1] - table.outcome.scale[0]
    unit = scale_width / UNITS_PER_SCALE
    rng = np.random.default_rng(RANDOM_SEED)
    mean_draws, tau_draws, effect_draws = _sample_posterior(scores_by_task.values(), unit, rng)

    def summarize_draws(draws: FloatArray) -> PosteriorEstimate:
        bounds = np.quantile(draws, [design.alpha / 2, 1 - design.alpha / 2])
        # The normal model is unbounded, but no effect can be larger than the scale.
        summary = np.clip(unit * np.append(draws.mean(), bounds), -scale_width, scale_width)
        mean, low, high = summary.tolist()
        return PosteriorEstimate(mean=mean, low=low, high=high)

    generalizes = decision is not None and decision.generalizes_to_new_tasks
    return PooledComparison(
        control=pair.control,
        arm=pair.arm,
        sentence=qualify_sentence(MODEL_DESCRIPTION, is_rehearsal=design.rehearsal),
        tasks=dict(zip(scores_by_task, map(summarize_draws, effect_draws.T), strict=True)),
        mean_effect=summarize_draws(mean_draws),
        new_task_effect=summarize_draws(rng.normal(mean_draws, tau_draws)) if generalizes else None,
        p_helps_new_task=float(ndtr(mean_draws / tau_draws).mean()) if generalizes else None,
    )


def _get_withholding_reason(
    table: RunTable, tasks: Collection[TaskScores], decision: Decision | None
) -> str | None:
    """Return a clause that says why the model cannot be fitted to `tasks`, or None if it can."""
    if decision is None:
        return "the comparison is blocked"
    if decision.is_provisional:
        return "the scores are provisional"
    if decision.inference.difference.delta_range:
        return "some scores are unknown"
    if table.list_tied_tasks():
        return "adaptive_reps chose which tasks to repeat"
    if table.outcome.lower_is_better:
        return "the outcome has no scale to set its priors by"
    if len(tasks) < MIN_TASK_COUNT:
        return f"it needs {MIN_TASK_COUNT} tasks, and has {len(tasks)}"
    if all(len(control) + len(arm) == 2 for control, arm in tasks):
        return "with one run a task, it cannot tell noise from differences between tasks"
    if len({score for control, arm in tasks for score in (*control, *arm)}) == 1:
        return "every run has the same score"
    return None


def _sample_posterior(
    tasks: Collection[TaskScores], unit: float, rng: np.random.Generator
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Sample the mean effect, tau (the SD of effects between tasks) and each task's effect.

    `tasks` holds each task's control and arm scores. The draws are in multiples of `unit`, the
    score difference that the priors treat as 1. Each array has one row per draw, and the third has
    one column per task.
    """
    run_counts = np.array([(len(control), len(arm)) for control, arm in tasks], float)
    deltas = np.array([fmean(arm) - fmean(control) for control, arm in tasks]) / unit
    degrees_of_freedom = run_counts.sum(axis=1, keepdims=True) - 2
    sums_of_squares = np.array(
        [[len(control) * np.var(control) + len(arm) * np.var(arm)] for control, arm in tasks]
    )
    # Scores are discrete. Adding the rounding variance keeps tied runs from implying zero noise.
    score_step = np.diff(np.unique([x for control, arm in tasks for x in (*control, *arm)])).min()
    sums_of_squares = (sums_of_squares + degrees_of_freedom * score_step**2 / 12) / unit**2

    noise_likelihood = softmax(
        -degrees_of_freedom * LOG_NOISE_GRID - sums_of_squares / 2 * np.exp(-2 * LOG_NOISE_GRID),
        axis=1,
    )
    # One row for each grid value of the typical noise.
    noise_priors = softmax(-(((LOG_NOISE_GRID[:, None] - LOG_NOISE_GRID) / 0.5) ** 2) / 2, axis=1)
    typical_log_posterior = (
        np.log(noise_likelihood @ noise_priors.T).sum(axis=0) - (LOG_NOISE_GRID + 1) ** 2 / 2
    )
    batches = []
    for noise_prior in rng.choice(noise_priors, NOISE_DRAW_COUNT, p=softmax(typical_log_posterior)):
        noise_cdf = np.cumsum(noise_likelihood * noise_prior, axis=1)
        noise_indices = (noise_cdf < noise_cdf[:, -1:] * rng.random((len(deltas), 1))).sum(axis=1)
        variances = np.exp(2 * LOG_NOISE_GRID[noise_indices]) * (1 / run_counts).sum(axis=1)
        batches.append(_sample_conditional_posterior(deltas, variances, rng))
    mean_draws, tau_draws, effect_draws = map(np.concatenate, zip(*batches, strict=True))
    return mean_draws, tau_draws, effect_draws


def _sample_conditional_posterior(
    deltas: FloatArray, variances: FloatArray, rng: np.random.Generator
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Sample the mean effect, tau and the task effects, conditional on the sampling `variances`.

    `deltas` holds each task's observed difference, and `variances` their variances. Each returned
    array has `DRAWS_PER_NOISE_DRAW` rows.
    """
    # With the task effects and their mean integrated out, tau is the only parameter.
    weights = 1 / (TAU_GRID[:, None] ** 2 + variances)
    precision = 1 + weights.sum(axis=1)
    conditional_mean = weights @ deltas / precision
    fit_term = np.log(weights).sum(axis=1) - weights @ deltas**2 + precision * conditional_mean**2
    log_likelihood = (fit_term - np.log(precision)) / 2
    log_prior = np.log(np.gradient(TAU_GRID)) - (TAU_GRID / 0.5) ** 2 / 2
    indices = rng.choice(len(TAU_GRID), DRAWS_PER_NOISE_DRAW, p=softmax(log_likelihood + log_prior))
    mean_draws = rng.normal(conditional_mean[indices], precision[indices] ** -0.5)
    data_weights = 1 - variances * weights[indices]
    effect_draws = rng.normal(
        data_weights * deltas + (1 - data_weights) * mean_draws[:, None],
        np.sqrt(data_weights * variances),
    )
    return mean_draws, TAU_GRID[indices], effect_draws
