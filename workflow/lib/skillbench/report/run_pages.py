"""Pack the HTML of every run's page into the report, within a limit on their total size."""

import base64
import json
import zlib
from collections.abc import Callable, Iterable
from typing import NamedTuple

from markupsafe import Markup

from skillbench.report.runs import RunView, sort_by_priority
from skillbench.text import replace_control_characters

MAX_PLAIN_CHARACTERS = 4_000_000
MAX_COMPRESSED_BYTES = 8_000_000


class PackedRunPages(NamedTuple):
    """The pages of all runs, in one of the two fields. The other is empty."""

    plain: dict[int, Markup]
    """HTML by run index."""
    compressed: str
    """Base64 of a zlib stream of JSON lines, each `[run index, HTML]`."""


def pack_run_pages(
    runs: Iterable[RunView], render_page: Callable[[RunView, bool], str]
) -> PackedRunPages:
    """Render each of `runs` with `render_page(run, has_excerpts)`, in order of priority.

    They are compressed if they total more than `MAX_PLAIN_CHARACTERS`. Those after
    `MAX_COMPRESSED_BYTES` lose their excerpts: the final message, the files and the transcript.
    """
    pages = {}
    compressor = zlib.compressobj()
    compressed = bytearray()
    for run in sort_by_priority(runs):
        page = normalize_output(render_page(run, len(compressed) < MAX_COMPRESSED_BYTES))
        pages[run.index] = Markup(page)
        line = json.dumps([run.index, page], ensure_ascii=False) + "\n"
        compressed += compressor.compress(line.encode())
    if sum(map(len, pages.values())) <= MAX_PLAIN_CHARACTERS:
        return PackedRunPages(pages, "")
    return PackedRunPages({}, base64.b64encode(compressed + compressor.flush()).decode())


def normalize_output(text: str) -> str:
    """Convert the carriage returns in `text` to line feeds, and replace its control characters."""
    # Progress bars print lone carriage returns, which HTML parsers treat as line feeds.
    return replace_control_characters(str(text).replace("\r\n", "\n").replace("\r", "\n"))
