"""Parse scores: numbers, booleans, keywords, percentages and decimal commas."""

import re
from collections.abc import Callable, Collection
from functools import cache

from skillbench.compare.quoting import quote_value

# Above this magnitude a float no longer represents every integer.
MAX_SCORE_MAGNITUDE = 1e15
KEYWORD_SCORES = {
    **dict.fromkeys(("true", "pass", "yes"), 1),
    **dict.fromkeys(("false", "fail", "no"), 0),
    **dict.fromkeys(("na", "n/a")),
}
NUMBER_PATTERN = re.compile(r"([+-]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[+-]?\d+)?) ?(%?)")
# In "1,234" or "1.234", the separator could be a decimal or a thousands separator.
AMBIGUOUS_NUMBER_PATTERN = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")

type ScoreParser = Callable[[object], float | None]


def validate_score(value: object) -> float:
    """Convert a number or a boolean to a float.

    Raise ValueError for another type, NaN or a magnitude above `MAX_SCORE_MAGNITUDE`. The caller
    adds the location to the message.
    """
    if not isinstance(value, int | float):
        raise ValueError(f"{quote_value(value)} is not a number, true or false")
    if not abs(value) <= MAX_SCORE_MAGNITUDE:
        raise ValueError(
            f"{quote_value(value)} is not a finite score within ±{MAX_SCORE_MAGNITUDE:g}"
        )
    return float(value)


def create_score_parser(
    score_texts: Collection[str], default_decimal_separator: str | None
) -> ScoreParser:
    """Return a function that parses one raw score to a float, or to None if it is missing.

    The decimal separator and the use of percentages are inferred from `score_texts`, which holds
    all the scores that are strings. If they do not determine the separator, as with "1,234",
    `default_decimal_separator` applies; None rejects such scores. Percentages are divided by 100.
    The function raises ValueError for an invalid or ambiguous score.
    """
    # A separator is decimal if some score cannot be using it as a thousands separator.
    decimal_separators = {
        separator
        for separator in ".,"
        if any(
            separator in text and not AMBIGUOUS_NUMBER_PATTERN.fullmatch(text)
            for text in score_texts
        )
    } or {default_decimal_separator or ""}
    has_percentages = any(text.endswith("%") for text in score_texts)

    @cache
    def parse_text(text: str) -> float | None:
        if not text:
            raise ValueError("the score is empty. Write NA for a missing score")
        normalized = text.casefold().replace("\N{MINUS SIGN}", "-")
        normalized = normalized.replace("\N{NO-BREAK SPACE}", " ")
        if normalized in KEYWORD_SCORES:
            return KEYWORD_SCORES[normalized]
        if (match := NUMBER_PATTERN.fullmatch(normalized)) is None:
            raise ValueError(
                f"the score {quote_value(text)} is not a decimal number, true, false or NA"
            )
        if AMBIGUOUS_NUMBER_PATTERN.fullmatch(normalized):
            separator = normalized[-4]
            if decimal_separators != {separator}:
                raise ValueError(
                    f"the {quote_value(separator)} in {quote_value(text)} could be a decimal or a "
                    "thousands separator. Use a comma-separated file, with decimal points and no "
                    "thousands separators"
                )
        number, percent_sign = match.groups()
        value = validate_score(float(number.replace(",", ".")))
        if has_percentages and not percent_sign and value:
            raise ValueError(
                f"the score {quote_value(text)} has no % sign, but other scores are percentages"
            )
        return value / 100 if has_percentages else value

    def parse_score(raw_score: object) -> float | None:
        if isinstance(raw_score, str):
            return parse_text(raw_score)
        return None if raw_score is None else validate_score(raw_score)

    return parse_score
