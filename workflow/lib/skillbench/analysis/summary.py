"""The lines that report an analysis in a terminal."""

from collections.abc import Iterator

from skillbench.analysis.records import Analysis
from skillbench.text import format_single_line, truncate_list

MAX_LISTED_PROMPT_COUNT = 10
MAX_PROMPT_CHARACTERS = 100


def generate_answer_lines(analysis: Analysis) -> Iterator[str]:
    """Yield any rehearsal notice, each comparison's answer and next step, and then the details."""
    if analysis.rehearsal:
        yield analysis.notice
    for index, comparison in enumerate(analysis.comparisons):
        if index:
            yield ""
        verdict: str = comparison.verdict if comparison.meets else "no verdict"
        sentences = list(comparison.answer)
        # Only `no_worse` depends on the bound, and only a margin asks for that verdict.
        if analysis.margin and comparison.worst_case_sentence:
            sentences.append(comparison.worst_case_sentence)
        if comparison.parts_sentence and not comparison.provisional:
            sentences.append(comparison.parts_sentence)
        yield from map(format_single_line, sentences)
        if comparison.earlier_verdicts:
            verdict += " (exploratory)"
        yield (
            f"{comparison.arm} against {comparison.control}: {verdict}, on the "
            f"{analysis.outcome_label}"
        )
        yield f"Next: {comparison.next_step}"
    yield from _generate_detail_lines(analysis)


def _generate_detail_lines(analysis: Analysis) -> Iterator[str]:
    """Yield each arm's trigger errors with their prompts, and any runs that end on a question."""
    for arm in analysis.arms:
        if arm.triggers:
            yield arm.triggers.sentence
            lines = [
                f"{'missed' if error.should_trigger else 'false load'}, {error.count} of "
                f"{error.of}: {format_single_line(error.prompt)[:MAX_PROMPT_CHARACTERS]}"
                for error in arm.triggers.errors
            ]
            yield from (f"  {line}" for line in truncate_list(lines, MAX_LISTED_PROMPT_COUNT))
    yield from (caveat.message for caveat in analysis.caveats if caveat.kind == "open_questions")
