"""Extract the links, code fences and headings of Markdown text, with markdown-it."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

# The line endings that markdown-it counts, which are fewer than those of `str.splitlines`.
LINE_ENDING = re.compile(r"\r\n?|\n")
FENCE_MARKERS = ("```", "~~~")


class Heading(NamedTuple):
    """A Markdown heading. `line_index` is zero-based, and `level` is 1 for `#`."""

    line_index: int
    level: int
    title: str


def list_headings(text: str) -> list[Heading]:
    """Return the headings of the CommonMark `text`, in document order."""
    from markdown_it import MarkdownIt

    tokens = MarkdownIt().parse(text)
    return [
        Heading(token.map[0], int(token.tag[1]), tokens[index + 1].content)
        for index, token in enumerate(tokens)
        if token.type == "heading_open" and token.map
    ]


def iter_link_destinations(text: str) -> Iterator[str]:
    """Yield the percent-encoded URL of each link, image and reference definition in `text`.

    Code spans and fenced code blocks contain no links.
    """
    # Parsing is slow, and most files, like most paragraphs, have no link syntax.
    if "](" not in text and "]:" not in text:
        return
    blocks, environment = _parse_blocks(text)
    for label, definition in environment.get("references", {}).items():
        # CommonMark has no footnotes, so it parses `[^1]: word` as a reference definition.
        if not label.startswith("^"):
            yield definition["href"]
    parser = _get_parser()
    for block in blocks:
        # Indented text is a code block in CommonMark, but the agent still follows its links.
        if block.type in ("inline", "code_block") and "](" in block.content:
            for token in parser.inline.parse(block.content, parser, {}, []):
                if token.type == "link_open":
                    yield str(token.attrs["href"])
                elif token.type == "image":
                    yield str(token.attrs["src"])


def remove_code_fences(text: str) -> str:
    """Return `text` without its fenced code blocks, and with Unix line endings.

    An unclosed fence is not removed, so that a stray marker cannot hide all the prose after it.
    """
    lines = LINE_ENDING.split(text)
    if any(marker in text for marker in FENCE_MARKERS):
        blocks, _ = _parse_blocks(text)
        for block in reversed(blocks):
            if block.map and _is_closed_fence(block):
                start, end = block.map
                del lines[start:end]
    return "\n".join(lines)


def _is_closed_fence(block: Token) -> bool:
    """Return whether the token `block` is fenced code with an opening and a closing marker."""
    if block.type == "code_block":
        # CommonMark parses a fence that is indented by four spaces as an indented code block.
        content = block.content.strip()
        return content.startswith(FENCE_MARKERS) and content.endswith(FENCE_MARKERS)
    if block.type != "fence" or block.map is None:
        return False
    start, end = block.map
    marker_line_count = end - start - block.content.count("\n")
    return marker_line_count == 2


# Callers extract the links of a file and then remove its fences, which needs the same parse.
@lru_cache(maxsize=1)
def _parse_blocks(text: str) -> tuple[list[Token], dict[str, Any]]:
    """Return the block tokens of `text`, and the parser environment with its `references`."""
    environment: dict[str, Any] = {}
    # The added line ending ensures that every line of a fence's content has one.
    return _get_parser().parse(text + "\n", environment), environment


@cache
def _get_parser() -> MarkdownIt:
    """Return the shared parser, whose `parse` leaves inline content unparsed."""
    # Imported here so that commands that parse no Markdown start faster.
    from markdown_it import MarkdownIt

    # Skills often wrap Markdown in XML tags, whose content would otherwise be parsed as raw HTML.
    return MarkdownIt("commonmark", {"html": False}).disable("inline")
