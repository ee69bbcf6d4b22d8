"""Render the result of a comparison as Markdown that is also readable in a terminal."""

from typing import Any

from skillbench.formatting.markdown import format_code_span, format_table
from skillbench.formatting.numbers import format_count, format_number


def render_markdown(result: dict[str, Any]) -> str:
    """Render the `result` of `compare_arms` as a document that starts with the verdict."""
    heading = f"# Verdict: {result['verdict']}"
    if result["provisional"]:
        heading += " (provisional)"
    blocks = [
        f"> {format_code_span(result['notice'])}" if result["notice"] else "",
        heading,
        f"**{result['sentence']}**",
        *_render_differences(result["differences"]),
        _render_summary(result),
        "" if result["provisional"] else result["new_tasks_sentence"],
        result["worst_case_sentence"] if result["margin"] else "",
        *_render_mcnemar_section(None if result["provisional"] else result["mcnemar"]),
        *_render_seed_section(result),
        "## Notes",
        "\n".join(f"- {note}" for note in result["notes"]),
    ]
    return "\n\n".join(filter(None, blocks))


def _render_summary(result: dict[str, Any]) -> str:
    """Render the paragraph with the arms' names, the run counts and the scale."""
    missing_count = sum(result["missing"].values())
    missing_clause = f", and {missing_count:,} more with no score" if missing_count else ""
    scale = result["scale"]
    scale_clause = f", on a scale of {scale[0]:g} to {scale[1]:g}" if scale else ""
    return (
        f"A is {format_code_span(result['a'])} and B is {format_code_span(result['b'])}: "
        f"{format_count(result['n_tasks'], 'task')}, {format_count(result['n_runs'], 'run')}"
        f"{missing_clause}. "
        f"{'Lower' if result['lower_is_better'] else 'Higher'} is better{scale_clause}."
    )


def _render_differences(differences: list[dict[str, Any]]) -> list[str]:
    """Render the blocks that list `differences`, the settings in which the arms differ, if any."""
    items = [
        f"- {format_code_span(entry['setting'])}, on {format_count(entry['n_tasks'], 'task')}: "
        f"{', '.join(map(format_code_span, entry['a']))} in A; "
        f"{', '.join(map(format_code_span, entry['b']))} in B"
        for entry in differences
    ]
    heading = "**A and B differ in these settings. The verdict is about all of them together.**"
    return [heading, "\n".join(items)] if items else []


def _render_mcnemar_section(mcnemar: dict[str, Any] | None) -> list[str]:
    """Render the Markdown blocks on McNemar's test, or return [] if `mcnemar` is None.

    `mcnemar` is a `McNemarResult` as a dictionary.
    """
    if mcnemar is None:
        return []
    return [
        "## McNemar's test",
        format_table(
            ["", "B passes", "B fails"],
            ["A passes", f"{mcnemar['both_success']:,}", f"{mcnemar['a_only']:,}"],
            ["A fails", f"{mcnemar['b_only']:,}", f"{mcnemar['both_fail']:,}"],
        ),
        f"Exact p = {mcnemar['p_exact']:.3g}. Uncorrected chi-square = "
        f"{format_number(mcnemar['chi2'])}, p = {mcnemar['p_chi2']:.3g}.",
    ]


def _render_seed_section(result: dict[str, Any]) -> list[str]:
    """Render the blocks of the section with each rep's means, or none if `per_seed` is empty."""
    if not result["per_seed"]:
        return []
    rows = (
        [
            format_code_span(str(summary["seed"])).replace("|", r"\|"),
            format_number(summary["rate_a"]),
            format_number(summary["rate_b"]),
            format_number(summary["delta"], signed=True),
        ]
        for summary in result["per_seed"]
    )
    return [
        "## By seed",
        format_table(["Seed", "A", "B", "B - A"], *rows),
        f"The seeds' differences have mean {format_number(result['seed_mean_delta'], signed=True)} "
        f"and sample SD {format_number(result['seed_sd_delta'])}.",
    ]
