from math import inf

import pytest

from skillbench.formatting.amounts import AmountFormatter


@pytest.mark.parametrize(
    ("unit", "value", "expected"),
    [
        ("", 0.5, "+0.5"),
        ("points", -1, "-1 point"),
        ("tries", 1, "+1 try"),
        ("share", 0.125, "+12.5 points"),
        ("usd", -0.25, "-$0.25"),
    ],
)
def test_format_amount_includes_unit(unit, value, expected):
    assert AmountFormatter(unit).format_amount(value) == expected


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        (0.12, 0.334, "a gain of 12 to 33 points"),
        (0.0004, 0.334, "a gain of 0.04 to 33 points"),
        (-1, -0.22, "a loss of 22 to 100 points"),
        (-0.08, 0.18, "between a loss of 8 and a gain of 18 points"),
        (0, 0.18, "between no change and a gain of 18 points"),
        (-0.18, 0, "between a loss of 18 points and no change"),
        (-inf, 0.18, ""),
    ],
)
def test_describe_interval_never_rounds_bound_to_zero(low, high, expected):
    assert (
        AmountFormatter("share").fit_precision(low, high).describe_interval(low, high) == expected
    )
