"""Format lists and untrusted text for display."""

import io
import re
import sys
from collections.abc import Sequence

# Characters that a terminal interprets, that XML forbids, or that reverse the reading order.
CONTROL_CHARACTERS = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def replace_control_characters(text: str, replacement: str = "\N{REPLACEMENT CHARACTER}") -> str:
    """Replace each control character in `text` except tab and LF, after converting CRLF to LF."""
    return CONTROL_CHARACTERS.sub(replacement, text.replace("\r\n", "\n"))


def replace_surrogates(text: str) -> str:
    """Replace each lone surrogate in `text` with "?", since UTF-8 cannot encode it."""
    return text.encode(errors="replace").decode()


def replace_unencodable_output() -> None:
    """Make standard output print "?" for a character that the locale cannot encode."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")


def format_single_line(text: str) -> str:
    """Collapse the whitespace in `text` to single spaces, and replace its control characters."""
    return replace_control_characters(" ".join(text.split()))


def truncate_list(items: Sequence[str], max_count: int, suffix: str = "") -> list[str]:
    """Return the first `max_count` of `items`, plus "and N more{suffix}" if N are omitted."""
    omitted_count = len(items) - max_count
    if omitted_count <= 0:
        return list(items)
    return [*items[:max_count], f"and {omitted_count:,} more{suffix}"]


def format_truncated_list(items: Sequence[str], max_count: int = 8) -> str:
    """Join the first `max_count` of `items` with commas, adding "and N more" if N are omitted."""
    truncated = truncate_list(items, max_count)
    return " ".join([", ".join(truncated[:max_count]), *truncated[max_count:]])


def truncate_middle(text: str, max_length: int) -> str:
    """Return `text`, or its two ends of `max_length` in total around a mark for what is cut."""
    if len(text) <= max_length:
        return text
    half_length = max_length // 2
    return f"{text[:half_length]}\n[the middle is not shown]\n{text[len(text) - half_length :]}"


def compute_length_limit(lengths: Sequence[int], total_length: int) -> int:
    """Return the largest limit on each of `lengths` at which they sum to at most `total_length`.

    The total is split evenly, and what a shorter one does not use goes to the longer ones.
    """
    remaining_length = total_length
    for index, length in enumerate(sorted(lengths)):
        limit = remaining_length // (len(lengths) - index)
        if length > limit:
            return limit
        remaining_length -= length
    return total_length


def slugify(text: str) -> str:
    """Return the lower-case ASCII words of `text`, joined by hyphens and cut to 64 characters."""
    return "-".join(re.findall(r"[a-z0-9]+", text.lower()))[:64]
