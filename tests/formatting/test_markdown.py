from skillbench.formatting.markdown import format_code_span, format_table


def test_format_table_pads_columns():
    assert (
        format_table(["a", "b"], ["long", ""]) == "| a    | b   |\n| ---- | --- |\n| long |     |"
    )


def test_format_code_span_replaces_backticks_and_control_characters():
    assert format_code_span("a`b\n\x1b[0m") == "`a'b  [0m`"
