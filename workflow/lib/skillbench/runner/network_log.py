"""Record an attempt's requests to the package proxy, and summarize them."""

import threading
from collections import Counter
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from skillbench.sandbox.proxy import Fetch
from skillbench.store.records import FetchCount

MAX_LOGGED_FETCH_COUNT = 100_000
MAX_SUMMARY_COUNT = 50


class NetworkLog:
    """Appends each request to the file `path` at once, so that a kill loses none."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._fetch_count = 0

    def append_fetch(self, fetch: Fetch) -> None:
        """Write `fetch` as one line of JSON, unless there are `MAX_LOGGED_FETCH_COUNT` already."""
        with self._lock:
            self._fetch_count += 1
            if self._fetch_count <= MAX_LOGGED_FETCH_COUNT:
                with self._path.open("a", encoding="utf-8") as file:
                    print(fetch.model_dump_json(), file=file)


def summarize_network_log(path: Path) -> tuple[FetchCount, ...]:
    """Count the requests in the log at `path`, if it exists, by host and result."""
    counts = Counter[tuple[str, str]]()
    for line in path.read_bytes().splitlines() if path.exists() else ():
        # A kill may have truncated the last line.
        with suppress(ValidationError):
            fetch = Fetch.model_validate_json(line)
            counts[fetch.host, fetch.result] += 1
    return tuple(
        FetchCount(host=host, result=result, count=count)
        for (host, result), count in counts.most_common(MAX_SUMMARY_COUNT)
    )
