"""Build the content of a user message in the Messages API's format."""

import base64
from collections.abc import Sequence
from typing import Any

from skillbench.api.dialects.base import Picture


def build_user_content(text: str, pictures: Sequence[Picture]) -> str | list[dict[str, Any]]:
    """Return `text` alone, or blocks of each picture's label and image, followed by `text`."""
    if not pictures:
        return text
    blocks: list[dict[str, Any]] = []
    for picture in pictures:
        source = {
            "type": "base64",
            "media_type": f"image/{picture.path.suffix.removeprefix('.')}",
            "data": base64.b64encode(picture.path.read_bytes()).decode(),
        }
        blocks += [{"type": "text", "text": picture.label}, {"type": "image", "source": source}]
    return [*blocks, {"type": "text", "text": text}]


def get_user_text(request: dict[str, Any]) -> str:
    """Return the `text` from which `build_user_content` made the first message of `request`."""
    content = request["messages"][0]["content"]
    return str(content if isinstance(content, str) else content[-1]["text"])
