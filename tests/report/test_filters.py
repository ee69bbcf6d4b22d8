import math
import re

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from skillbench.report import filters

PARSER = MarkdownIt().enable(["table", "strikethrough"])
MARKDOWN_TOKENS = [
    *"`|\\*_[]()<>!~&#$@:-+=. \n\r\tab1",
    "&amp;",
    "http://",
    "www.",
    "<b>",
    "1. ",
    "---",
]


@given(st.lists(st.sampled_from(MARKDOWN_TOKENS), max_size=12).map("".join))
@example("`@a`@b\\`")
@example("-- -")
@example("1) _a_ b_c")
def test_escape_markdown_renders_literally_in_paragraph_list_and_cell(text):
    escaped = str(filters.escape_markdown(text))
    for template in ("{}", "- {}", "| a | b |\n|--|--|\n| c | {} |"):
        expected_types = [token.type for token in PARSER.parse(template.format("x"))]
        tokens = PARSER.parse(template.format(escaped or "x"))
        assert [token.type for token in tokens] == expected_types
        parts = [token for token in tokens if token.type == "inline"][-1].children
        assert {part.type for part in parts} <= {"text", "code_inline"}
        assert "".join(part.content for part in parts) == (" ".join(text.split()) or "x")
        unquoted_text = "".join(part.content if part.type == "text" else " " for part in parts)
        assert not re.search(r"@|://|www\.|#\d", unquoted_text)


def test_preserve_code_spans_escapes_only_text_outside_them():
    sentence = filters.preserve_code_spans("Run `plan --effect SIZE`, not *this* `<b>`.")
    assert filters.escape_markdown(sentence) == (
        r"Run `plan --effect SIZE`, not \*this\* \`\<b\>\`."
    )


def test_escape_markdown_leaves_plain_sentence_unchanged():
    sentence = "T2_ordinal/with_skill scored +1.5 (95% interval -0.2 to +3, p = 0.04)."
    assert filters.escape_markdown(sentence) == sentence


@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        (filters.format_difference(0.004, "points"), "+0.004"),
        (filters.format_difference(-1e-15, "points"), "0.0"),
        (filters.format_difference(-0.25, "usd"), "-$0.25"),
        (filters.format_difference(1 / 3, "share"), "+33 points"),
        (filters.format_amount(None, "usd"), filters.MISSING_VALUE),
        (filters.format_amount(math.inf, "r_hat"), "\N{INFINITY}"),
        (filters.format_interval((None, 2), "points"), "-\N{INFINITY} to +2.0"),
        (filters.format_interval((-0.1, 0.3), "share"), "-10 to +30 points"),
        (filters.format_optional_p_value(0.0496), "0.0496"),
        (filters.format_at_resolution(1000.25, 0.5), "1000.25"),
    ],
)
def test_number_filters_format_units_signs_and_absent_values(actual, expected):
    assert actual.replace("\xa0", " ") == expected
