import pytest

from skillbench.formatting.numbers import (
    format_count,
    format_interval_label,
    format_number,
    format_p_value,
    format_p_value_clause,
)


@pytest.mark.parametrize(
    ("value", "expected"),
    [(0.000012345, "+0.0000123"), (-2.5, "-2.5"), (12345.6, "+12346"), (-0.0, "0")],
)
def test_format_number_keeps_significant_digits_without_exponent(value, expected):
    assert format_number(value, signed=True) == expected


def test_format_count_pluralizes_noun():
    assert [format_count(count, "run") for count in (0, 1, 1200)] == [
        "0 runs",
        "1 run",
        "1,200 runs",
    ]


def test_p_value_formats_share_threshold():
    assert (format_p_value(0.001), format_p_value_clause(0.001)) == ("0.001", "p = 0.001")
    assert (format_p_value(0.0009), format_p_value_clause(0.0009)) == ("<0.001", "p < 0.001")


def test_interval_label_has_no_rounding_error():
    assert format_interval_label(0.07) == "93% interval"
