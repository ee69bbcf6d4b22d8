"""Render each file in a directory. The arguments are that directory and the output directory."""

import sys
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path

from PIL import Image

from .output import InvalidFileError, Output, report_invalid_file

PDF_POINTS_PER_INCH = 72
MAX_PAGE_PIXELS = 1400
MAX_ARCHIVE_TEXT_COUNT = 50
MAX_ARCHIVE_MEMBER_BYTES = 200_000


def render_file(path: Path, output: Output) -> None:
    """Add the file `path` to `output`, or else the reason why it cannot be shown."""
    try:
        _select_renderer(path.suffix)(path, output)
    except InvalidFileError as error:
        output.sections[""] = str(error)
    except Exception as error:
        output.sections["the rest"] = f"[not shown: it could not be read: {type(error).__name__}]"
    output.save_index()


def _select_renderer(suffix: str) -> Callable[[Path, Output], None]:
    """Import and return the function that renders a file with the lower-case `suffix`."""
    match suffix:
        case ".docx":
            from .word import render_document

            return render_document
        case ".xlsx" | ".xlsm" | ".xltx" | ".xltm":
            from .excel import render_workbook

            return render_workbook
        case ".pptx" | ".pptm":
            from .powerpoint import render_presentation

            return render_presentation
        case ".pdf":
            return _render_pdf
        case ".zip":
            return _render_archive
    return _render_picture


def _render_picture(path: Path, output: Output) -> None:
    """Add the picture `path` with its format and size. Of an animation, add the first frame."""
    with report_invalid_file("a picture"):
        image = Image.open(path)
        image.load()
    description = f"{image.format} picture, {image.width} x {image.height} pixels"
    if (frame_count := getattr(image, "n_frames", 1)) > 1:
        description += f"; not shown: all but the first of its {frame_count} frames"
    output.add_section("", [f"[{description}]"])
    output.add_picture("", image)


def _render_pdf(path: Path, output: Output) -> None:
    """Add the text of every page of the PDF `path`, and pictures of its first pages."""
    import pypdfium2

    with report_invalid_file("a PDF"):
        document = pypdfium2.PdfDocument(path)
        document.init_forms()

    def generate_lines() -> Iterator[str]:
        yield f"[PDF, {len(document)} page(s)]"
        for number, page in enumerate(document, 1):
            width, height = (points / PDF_POINTS_PER_INCH for points in page.get_size())
            yield f"[page {number}, {width:.1f} x {height:.1f} in]"
            yield page.get_textpage().get_text_bounded().replace("\r\n", "\n")
            if output.can_add_picture:
                scale = MAX_PAGE_PIXELS / max(page.get_size())
                output.add_picture(f"page {number}", page.render(scale=scale).to_pil())
            else:
                yield "[not shown: a picture of this page]"
            page.close()

    output.add_section("", generate_lines())


def _render_archive(path: Path, output: Output) -> None:
    """Add the member names of the zip archive `path`, and the contents of its first text files."""
    with report_invalid_file("a zip archive"):
        archive = zipfile.ZipFile(path)
    lines = ["[a zip archive]"]
    for member in archive.infolist():
        content = b"\0"
        is_small = member.file_size <= MAX_ARCHIVE_MEMBER_BYTES
        if is_small and len(output.sections) < MAX_ARCHIVE_TEXT_COUNT:
            content = archive.read(member)
        if b"\0" in content:
            lines.append(f"{member.filename} [not shown: {member.file_size:,} bytes]")
        else:
            lines.append(member.filename)
            output.add_section(member.filename, [content.decode(errors="replace")])
    output.add_section("", lines)


if __name__ == "__main__":
    input_directory, output_root = map(Path, sys.argv[1:])
    for input_path in sorted(input_directory.iterdir()):
        (output_root / input_path.stem).mkdir()
        render_file(input_path, Output(output_root / input_path.stem))
