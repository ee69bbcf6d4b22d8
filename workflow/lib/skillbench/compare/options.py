"""The options of a comparison, and the score properties that they and the data determine."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from skillbench.compare.arms import ArmScores
from skillbench.compare.quoting import quote_value
from skillbench.errors import UserError
from skillbench.stats.sample import Scale

# Both patterns are compiled on first use, which keeps them out of the start-up time.
# Words in a score's name that mean lower is better.
COST_WORD_PATTERN = (
    "(cost|usd|eur|dollar|cent|price|spend|spent|token|time|runtime|duration|latency|elapsed|ms"
    "|sec|second|minute|hour|turn|step|call|trie|retrie|attempt|error|fail|failure|failed|loss"
    "|charged|rmse|mse|mae|wer|perplexity|violation|divergence|timeout)s?"
)
# Words in a score's name that do not affect its direction.
NEUTRAL_WORD_PATTERN = (
    "n|num|count|total|mean|avg|rate|s|in|input|output|prompt|completion|cache|usage|wall|clock"
    "|cpu|api|tool|agent|judge|run|standalone|results?|response|metrics?|stats"
)


@dataclass(frozen=True)
class ComparisonOptions:
    """The flags of `skillbench compare` that affect the statistics."""

    alpha: float = 0.05
    resample_count: int = 10_000
    seed: int = 42
    allow_graded: bool = False
    margin: float | None = None
    max_reps: int | None = None
    is_adaptive: bool = False
    scale: Scale | None = None
    score_name: str | None = None
    lower_is_better: bool | None = None
    """If None, the direction is inferred from `score_name`."""


class ScoreProperties(NamedTuple):
    """Whether every score is 0 or 1, the scale (None if unbounded), and the direction."""

    is_binary: bool
    scale: Scale | None
    lower_is_better: bool


def has_cost_word(score_name: str | None) -> bool:
    """Return whether `score_name` contains a word for a cost, a duration or an error count."""
    return any(map(_is_cost_word, _list_informative_words(score_name)))


def resolve_score_properties(
    arm_a: ArmScores, arm_b: ArmScores, options: ComparisonOptions
) -> ScoreProperties:
    """Determine the scale and the direction from `options`, or infer them from the data.

    The direction is inferred from `options.score_name`. The inferred scale is 0 to 1 for binary
    scores, and for scores in that range that are not costs; otherwise there is none. Raise
    UserError if the direction is ambiguous, a task has more than `options.max_reps` runs, or a
    score is outside `options.scale`. Also raise it for a score other than 0 or 1, unless
    `options.allow_graded`, `options.scale`, a lower-is-better direction or A's format permits it.
    """
    lower_is_better = _resolve_lower_is_better(options)
    arms = (arm_a, arm_b)
    if options.max_reps is not None:
        for arm in arms:
            _check_rep_counts(arm, options.max_reps)
    values = {
        score
        for arm in arms
        for scores in arm.scores.values()
        for score in scores
        if score is not None
    }
    scale = options.scale
    if scale and (out_of_range := [value for value in values if not scale[0] <= value <= scale[1]]):
        raise UserError(
            f"{_describe_score(arms, min(out_of_range))}, which is outside --scale "
            f"{scale[0]:g} {scale[1]:g}."
        )
    is_binary = values <= {0, 1}
    allows_graded = options.allow_graded or scale or lower_is_better or arm_a.source.allows_graded
    if not (is_binary or allows_graded):
        raise UserError(
            f"{_describe_score(arms, min(values - {0, 1}))}, not 0 or 1. Pass --allow-graded."
        )
    # Costs get no inferred scale: observed costs below one dollar do not bound the next run's.
    if not scale and (
        is_binary
        or (not has_cost_word(options.score_name) and 0 <= min(values) <= max(values) <= 1)
    ):
        scale = 0, 1
    return ScoreProperties(is_binary, scale, lower_is_better)


def _resolve_lower_is_better(options: ComparisonOptions) -> bool:
    """Return `options.lower_is_better`, or if None, whether `options.score_name` denotes a cost.

    Raise UserError if the name mixes cost words with other non-neutral words, as `cost_saved` does.
    """
    if options.lower_is_better is not None:
        return options.lower_is_better
    if not has_cost_word(options.score_name):
        return False
    if not all(map(_is_cost_word, _list_informative_words(options.score_name))):
        raise UserError(
            f"The direction of --score {quote_value(options.score_name)} is ambiguous. Pass "
            "--lower-is-better or --higher-is-better."
        )
    return True


def _is_cost_word(word: str) -> bool:
    return re.fullmatch(COST_WORD_PATTERN, word) is not None


def _list_informative_words(score_name: str | None) -> list[str]:
    """Split a snake_case or camelCase `score_name` into lowercase words.

    Omit the words that imply no direction, such as "total" and "mean" (`NEUTRAL_WORD_PATTERN`).
    """
    words = map(str.lower, re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", score_name or ""))
    return [word for word in words if not re.fullmatch(NEUTRAL_WORD_PATTERN, word)]


def _check_rep_counts(arm: ArmScores, max_reps: int) -> None:
    """Raise UserError if a task of `arm` has more than `max_reps` runs."""
    for task, scores in arm.scores.items():
        if len(scores) > max_reps:
            raise UserError(
                f"Task {quote_value(task)} has {len(scores):,} reps, which exceeds "
                f"--max-reps {max_reps}."
            )


def _describe_score(arms: tuple[ArmScores, ArmScores], score: float) -> str:
    """Return a clause that names the first task and arm in which `score` occurs."""
    task, arm_name = next(
        (task, arm.name) for arm in arms for task, scores in arm.scores.items() if score in scores
    )
    return f"Task {quote_value(task)} scores {score:g} in {quote_value(arm_name)}"
