"""Template filters that format numbers and escape untrusted text."""

import math
import re
from datetime import UTC, datetime
from decimal import Decimal
from typing import NamedTuple

from markupsafe import Markup, escape

from skillbench.formatting.numbers import format_p_value
from skillbench.text import replace_control_characters

MISSING_VALUE = "\N{EN DASH}"
POINTS_SUFFIX = "\N{NO-BREAK SPACE}points"
ZERO_TOLERANCE = 1e-9

type Bounds = tuple[float | None, float | None]


class EscapedMarkdown(str):
    """Text that `escape_markdown` must not escape again."""


class UnitFormat(NamedTuple):
    """The display format for values of one unit."""

    decimal_count: int
    prefix: str = ""
    suffix: str = ""
    factor: int = 1


UNIT_FORMATS = {
    "points": UnitFormat(1),
    "effect_size": UnitFormat(2),
    "share": UnitFormat(0, suffix="%", factor=100),
    "usd": UnitFormat(2, prefix="$"),
    "seconds": UnitFormat(0, suffix="\N{NO-BREAK SPACE}s"),
    "tokens": UnitFormat(0),
    "tries": UnitFormat(2),
    "r_hat": UnitFormat(3),
    "count": UnitFormat(0),
}

LINE_BREAK_PATTERN = re.compile("[\r\u2028\u2029]")
WORD_OR_DELIMITER_PATTERN = re.compile(r"[^ `|\\]+|[`|\\]")
# GitHub expands these after it has parsed the Markdown, so a backslash does not escape them.
AUTOLINK_PATTERN = re.compile(r"@|://|www\.|#\d|\bgh-\d|:[\w+-]+:", re.IGNORECASE)
INLINE_SYNTAX_PATTERN = re.compile(r"[`|\\*\[\]<>~&#$]|(?<![^\W_])_|_(?![^\W_])")
CODE_SPAN_PATTERN = re.compile(r"(?<!\S)(`[\w :=.-]+`[.,;:]?)(?!\S)")
BLOCK_START_PATTERN = re.compile(r"^(\d+(?=[.)](?: |$))|(?=[-+=]+(?: |$)))")


def format_amount(value: float | None, unit: str | UnitFormat) -> str:
    """Format `value` in `unit`, a format or a key of `UNIT_FORMATS`: "$0.25", "33%".

    None and NaN become a dash. A small non-zero value gets extra decimals instead of rounding to 0.
    `formatAmount` in the page's script must return the same text.
    """
    if value is None or math.isnan(value):
        return MISSING_VALUE
    decimal_count, prefix, suffix, factor = _get_unit_format(unit)
    if math.isinf(value):
        return "-\N{INFINITY}" if value < 0 else "\N{INFINITY}"
    # The last digits depend on the order of a sum, so they must not decide a tie in rounding.
    magnitude = Decimal(f"{abs(value) * factor:.12g}" if abs(value) >= ZERO_TOLERANCE else 0)
    # A bound near zero must not round to zero, or its interval would seem to include zero.
    if magnitude and magnitude.scaleb(decimal_count) <= 0.5:
        decimal_count = -magnitude.adjusted()
    sign = "-" if magnitude and value < 0 else ""
    return f"{sign}{prefix}{magnitude:,.{decimal_count}f}{suffix}"


def format_difference(value: float | None, unit: str | UnitFormat) -> str:
    """Format `value` with its sign, in `unit`. A difference of shares is in points.

    None and non-finite values become a dash.
    """
    if value is None or not math.isfinite(value):
        return MISSING_VALUE
    sign = "+" if value >= ZERO_TOLERANCE else ""
    return sign + format_amount(value, unit).replace("%", POINTS_SUFFIX)


def format_interval(bounds: Bounds, unit: str | UnitFormat) -> str:
    """Format "LOW to HIGH" with signs. One None is an infinite bound, and two are "no interval"."""
    low, high = bounds
    if low is None and high is None:
        return "no interval"
    low_text = "-\N{INFINITY}" if low is None else format_difference(low, unit)
    high_text = "+\N{INFINITY}" if high is None else format_difference(high, unit)
    return f"{low_text.removesuffix(POINTS_SUFFIX)}\N{NO-BREAK SPACE}to {high_text}"


def format_tick(value: float, unit: str = "points") -> str:
    """Format an axis label, with the prefix of `unit` but without its suffix."""
    if unit == "usd" and round(value, 2) == value:
        return format_amount(value, unit)
    unit_format = UNIT_FORMATS[unit]
    sign = "-" if value < 0 else ""
    return f"{sign}{unit_format.prefix}{abs(value) * unit_format.factor:g}"


def format_at_resolution(value: float, resolution: float) -> str:
    """Format `value` with enough digits to distinguish it from a value `resolution` away."""
    ratio = abs(value) / resolution if 0 < resolution < math.inf else 1
    digit_count = 3 + int(math.log10(max(ratio, 1)))
    return f"{value:.{digit_count}g}"


def format_mean_and_sd(mean: float | None, sd: float | None) -> str:
    """Format `mean` plus or minus `sd`, or "missing" if either is None or not finite."""
    if mean is None or sd is None or not math.isfinite(mean + sd):
        return "missing"
    return f"{format_at_resolution(mean, sd)} \N{PLUS-MINUS SIGN} {sd:.2g}"


def format_timestamp(timestamp: datetime) -> str:
    """Format `timestamp` in UTC, to the minute."""
    return f"{timestamp.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def format_optional_p_value(p: float | None) -> str:
    """Format `p` for a table cell, or as a dash if it is None."""
    return MISSING_VALUE if p is None else format_p_value(p)


def format_heading(label: str) -> str:
    """Capitalize the first letter of `label`, and replace its underscores with spaces."""
    return (label[:1].upper() + label[1:]).replace("_", " ")


def insert_word_breaks(text: str) -> Markup:
    """Escape `text` as HTML, allowing a line break after each underscore or slash in a name."""
    return Markup(re.sub(r"[_/](?=\w)", r"\g<0><wbr>", escape(text)))


def preserve_code_spans(sentence: str) -> EscapedMarkdown:
    """Escape `sentence` for Markdown, except that each pair of backticks stays a code span."""
    parts = [
        text if index % 2 else str(escape_markdown(text))
        for index, text in enumerate(CODE_SPAN_PATTERN.split(sentence))
    ]
    return EscapedMarkdown(" ".join(filter(None, parts)))


def escape_markdown(value: object) -> Markup:
    """Escape `value` as one line of literal text: no link, image, HTML, table cell or @mention."""
    if isinstance(value, EscapedMarkdown):
        return Markup(value)

    def escape_word(match: re.Match[str]) -> str:
        word = match[0]
        if AUTOLINK_PATTERN.search(word):
            return f"`{word}`"
        return INLINE_SYNTAX_PATTERN.sub(r"\\\g<0>", word)

    # Line breaks are control characters too, but must become spaces.
    text = replace_control_characters(LINE_BREAK_PATTERN.sub(" ", str(value)))
    line = re.sub(r"[^\S\N{NO-BREAK SPACE}]+", " ", text).strip()
    escaped_line = WORD_OR_DELIMITER_PATTERN.sub(escape_word, line)
    return Markup(BLOCK_START_PATTERN.sub(r"\1\\", escaped_line))


def _get_unit_format(unit: str | UnitFormat) -> UnitFormat:
    return UNIT_FORMATS[unit] if isinstance(unit, str) else unit
