"""Compose the answer of `skillbench compare`: the verdict on B, and the size of the difference."""

from skillbench.formatting.numbers import format_count
from skillbench.formatting.verdicts import (
    ComparisonFormatter,
    describe_tasks,
    is_obscured_by_unknown_scores,
)
from skillbench.stats import Inference
from skillbench.stats.sample import Scale


def create_formatter(
    is_binary: bool, scale: Scale | None, *, lower_is_better: bool
) -> ComparisonFormatter:
    """Create the formatter for B against A. Scores from 0 to 1 are shown as percentages."""
    label = "the pass rate" if is_binary and not lower_is_better else "the mean score"
    is_share = scale == (0, 1) or (is_binary and scale is None)
    return ComparisonFormatter("B", "A", label, "share" if is_share else "")


def list_verdict_sentences(
    formatter: ComparisonFormatter, result: Inference, margin: float | None
) -> list[str]:
    """List the sentences that give the verdict or why there is none, and then the figures."""
    difference = result.difference
    if is_obscured_by_unknown_scores(result, margin):
        reason = f"{format_count(difference.unknown_count, 'run')} had no score"
        sentences = formatter.describe_no_verdict(reason), formatter.describe_unknown_range(result)
        return list(filter(None, sentences))
    return [
        formatter.describe_claim(result.verdict(margin), describe_tasks(result), margin),
        formatter.describe_change(result),
        *formatter.list_qualifications(result, margin),
    ]
