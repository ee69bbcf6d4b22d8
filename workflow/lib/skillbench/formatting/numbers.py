"""Format numbers, counts, p-values and confidence levels as plain text."""

import numpy as np

MIN_DISPLAYED_P_VALUE = 0.001


def format_number(value: float, *, signed: bool = False, significant_digits: int = 3) -> str:
    """Format `value` without an exponent, with a plus sign if it is positive and `signed`.

    Rounding is to `significant_digits`, so that a bound near 0 never prints as 0. A value with more
    integer digits than that is rounded to an integer.
    """
    precision = significant_digits if abs(value) < 10**significant_digits else 0
    return np.format_float_positional(
        value + 0.0, precision, fractional=not precision, trim="-", sign=signed and value != 0
    )


def format_count(count: int, singular_noun: str) -> str:
    """Format `count` with its noun, pluralized with "s": "1 run", "1,200 runs"."""
    return f"{count:,} {singular_noun}{'' if count == 1 else 's'}"


def format_p_value(p: float) -> str:
    """Format `p` for a table cell: "0.042", or "<0.001"."""
    return f"<{MIN_DISPLAYED_P_VALUE}" if p < MIN_DISPLAYED_P_VALUE else format_number(p)


def format_p_value_clause(p: float) -> str:
    """Format `p` for a sentence: "p = 0.042", or "p < 0.001"."""
    if p < MIN_DISPLAYED_P_VALUE:
        return f"p < {MIN_DISPLAYED_P_VALUE}"
    return f"p = {format_number(p)}"


def format_confidence_level(alpha: float) -> str:
    """Format 1 - `alpha` as a percentage: "95%"."""
    return f"{100 * (1 - alpha):g}%"


def format_interval_label(alpha: float) -> str:
    """Format the name of a 1 - `alpha` confidence interval: "95% interval"."""
    return f"{format_confidence_level(alpha)} interval"
