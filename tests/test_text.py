import re
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skillbench.text import (
    format_single_line,
    format_truncated_list,
    replace_control_characters,
    slugify,
    truncate_list,
)

# Unlike the default alphabet, this includes surrogates. tests/conftest.py seeds Hypothesis.
ARBITRARY_TEXT = st.text(
    st.characters(exclude_categories=()) | st.characters(categories=("Cc", "Cs", "Zl", "Zp"))
)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a\tb\r\nc\né", "a\tb\nc\né"),
        ("\x1b[31mred\r", "?[31mred?"),
        ("a\x00\x7f\x9bb", "a???b"),
        ("a\u202e\u2066b", "a??b"),
        ("a\ud800\uffffb", "a??b"),
    ],
)
def test_replace_control_characters_keeps_only_tabs_and_line_endings(text, expected):
    assert replace_control_characters(text, "?") == expected


def test_format_single_line_collapses_whitespace():
    assert format_single_line(" a \r\n\tb\x1bc ") == "a b\N{REPLACEMENT CHARACTER}c"


@given(ARBITRARY_TEXT)
def test_format_single_line_returns_one_line_without_control_characters(text):
    line = format_single_line(text)
    assert len(line.splitlines()) <= 1
    assert not {unicodedata.category(character) for character in line} & {"Cc", "Cs"}
    assert format_single_line(line) == line


def test_truncate_list_counts_omitted_items():
    assert truncate_list(("a", "b"), 2, " files") == ["a", "b"]
    assert truncate_list(["a"] * 1002, 2, " files") == ["a", "a", "and 1,000 more files"]


@pytest.mark.parametrize(
    ("items", "expected"),
    [([], ""), (["a", "b"], "a, b"), (["a", "b", "c"], "a, b and 1 more")],
)
def test_format_truncated_list_joins_items_with_commas(items, expected):
    assert format_truncated_list(items, 2) == expected


def test_slugify_joins_lowercase_words_and_truncates():
    assert slugify(" Q3 sales_report! ") == "q3-sales-report"
    assert slugify("a" * 100) == "a" * 64


@given(ARBITRARY_TEXT)
def test_slugify_returns_safe_file_name(text):
    assert re.fullmatch(r"([a-z0-9][a-z0-9-]{0,63})?", slugify(text))
