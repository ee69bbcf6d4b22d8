"""Collect the text and the pictures of one file."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path

from PIL import Image, ImageOps

INDEX_FILE = "index.json"
MAX_SECTION_CHARACTERS = 2_000_000
MAX_PICTURE_COUNT = 50
# The API scales a picture down to about this size.
MAX_PICTURE_PIXELS = 1568
MAX_PNG_BYTES = 500_000


class InvalidFileError(Exception):
    """A file that is not of the format that its name claims."""


@contextmanager
def report_invalid_file(format_name: str) -> Iterator[None]:
    """Convert any error of a library that opens a file of `format_name` to `InvalidFileError`."""
    try:
        yield
    except MemoryError, Image.DecompressionBombError:
        raise
    except Exception as error:
        message = f"[this cannot be opened as {format_name}: {type(error).__name__}]"
        raise InvalidFileError(message) from error


@dataclass
class Output:
    """The rendering of one file, which is written to `directory`."""

    directory: Path
    sections: dict[str, str] = field(default_factory=dict)
    """The text of each part by title. That of the file as a whole has the title ""."""
    pictures: dict[str, str] = field(default_factory=dict)
    """The name of each picture's file, by title."""

    @property
    def can_add_picture(self) -> bool:
        return len(self.pictures) < MAX_PICTURE_COUNT

    def add_section(self, title: str, lines: Iterable[str]) -> None:
        """Add the non-empty `lines`, up to `MAX_SECTION_CHARACTERS`, as the section `title`."""
        included_lines = []
        length = 0
        for line in filter(None, lines):
            included_lines.append(line[: MAX_SECTION_CHARACTERS - length])
            length += len(line) + 1
            if length > MAX_SECTION_CHARACTERS:
                included_lines.append("[not shown: the rest, which is too long to be requested]")
                break
        if included_lines:
            self.sections[title] = "\n".join(included_lines)

    def add_picture(self, title: str, image: Image.Image) -> None:
        """Save `image` upright, on white and scaled down."""
        image = ImageOps.exif_transpose(image).convert("RGBA")
        image.thumbnail((MAX_PICTURE_PIXELS, MAX_PICTURE_PIXELS))
        background = Image.new("RGB", image.size, "white")
        background.paste(image, mask=image)
        path = self.directory / f"{len(self.pictures)}.png"
        background.save(path)
        if path.stat().st_size > MAX_PNG_BYTES:
            path.unlink()
            path = path.with_suffix(".jpeg")
            background.save(path, quality=85)
        self.pictures[title] = path.name

    def add_embedded_picture(self, content: bytes) -> str:
        """Save the picture file `content`, and return the mark for its position in the text."""
        title = f"picture {len(self.pictures) + 1}"
        try:
            if self.can_add_picture:
                self.add_picture(title, Image.open(BytesIO(content)))
                return f"[{title}]"
        except OSError, ValueError, Image.DecompressionBombError:
            pass
        return "[not shown: a picture]"

    def save_index(self) -> None:
        """Write the index, which marks the rendering as complete."""
        index = {"sections": self.sections, "pictures": self.pictures}
        text = json.dumps(index, ensure_ascii=False)
        (self.directory / INDEX_FILE).write_bytes(text.encode(errors="replace"))


def read_or_mark[T](read: Callable[[], T], subject: str = "a value") -> T | str:
    """Return the result of `read`, or a mark for the omitted `subject` if it raises."""
    try:
        return read()
    except MemoryError:
        raise
    # The libraries parse attributes on access, and raise many exception types for invalid ones.
    except Exception as error:
        return f"[not shown: {subject} that could not be read: {type(error).__name__}]"


def format_properties(**properties: object) -> str:
    """List the truthy `properties`: "bold, size 12" for `bold=True, italic=None, size=12`.

    A callable is evaluated with `read_or_mark`, so that its error affects no other property.
    """
    values = {
        name: read_or_mark(value) if callable(value) else value
        for name, value in properties.items()
    }
    return ", ".join(
        name.replace("_", " ") + ("" if value is True else f" {value}")
        for name, value in values.items()
        if value
    )
