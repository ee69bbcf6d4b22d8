"""Markdown tables and code spans that are also readable in a terminal."""

from collections.abc import Sequence


def format_table(header: Sequence[str], *rows: Sequence[str]) -> str:
    """Format a Markdown table with padded columns. The cells are not escaped."""
    widths = [max(3, *map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [header, ["-" * width for width in widths], *rows]
    return "\n".join(
        f"| {' | '.join(map(str.ljust, line, widths, strict=True))} |" for line in lines
    )


def format_code_span(text: str) -> str:
    """Format untrusted `text` as a code span that neither Markdown nor a terminal interprets.

    Non-printable characters, including tabs and line ends, become spaces, and backticks become
    apostrophes.
    """
    printable_text = "".join(character if character.isprintable() else " " for character in text)
    return "`" + printable_text.replace("`", "'") + "`"
