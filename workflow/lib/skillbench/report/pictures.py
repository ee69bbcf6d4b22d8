"""Embed the pictures that runs made in the page, within size limits.

They are not decoded here, since the agent wrote them. The browser shows each in an `<img>`, where
an SVG file can neither run a script nor load anything.
"""

import base64
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from skillbench.report.excerpts import find_stored_file

MEDIA_TYPES = {
    ".gif": "image/gif",
    ".jpeg": "image/jpeg",
    ".jpg": "image/jpeg",
    ".png": "image/png",
    ".svg": "image/svg+xml",
    ".webp": "image/webp",
}
MAX_PICTURE_BYTES = 1_000_000
MAX_RUN_PICTURE_COUNT = 6
MAX_TOTAL_BYTES = 6_000_000


class PictureStore:
    """The distinct pictures of one page, as data URLs."""

    def __init__(self) -> None:
        self.indices_by_url: dict[str, int] = {}
        self._remaining_byte_count = MAX_TOTAL_BYTES

    def add_pictures(self, directory: Path, names: Iterable[str]) -> dict[str, int]:
        """Store the pictures among one run's files, and return the index of each by name.

        `names` are relative to `directory`. A picture that is absent, or over a limit, is omitted.
        """
        indices: dict[str, int] = {}
        for name in filter(is_picture, names):
            path = find_stored_file(directory, name)
            if not path or not 0 < path.stat().st_size <= MAX_PICTURE_BYTES:
                continue
            content = path.read_bytes()
            url = f"data:{_get_media_type(name)};base64,{base64.b64encode(content).decode()}"
            if url not in self.indices_by_url:
                if len(content) > self._remaining_byte_count:
                    continue
                self._remaining_byte_count -= len(content)
                self.indices_by_url[url] = len(self.indices_by_url)
            indices[name] = self.indices_by_url[url]
            if len(indices) == MAX_RUN_PICTURE_COUNT:
                break
        return indices


def is_picture(name: str) -> bool:
    """Return whether the file `name` has the extension of a picture that browsers can show."""
    return _get_media_type(name) is not None


def _get_media_type(name: str) -> str | None:
    return MEDIA_TYPES.get(PurePosixPath(name).suffix.lower())
