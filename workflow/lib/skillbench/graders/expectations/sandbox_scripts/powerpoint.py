"""Render a presentation with python-pptx: each slide's shapes, tables, charts and notes."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pptx
from pptx.enum.dml import MSO_COLOR_TYPE, MSO_FILL
from pptx.oxml.ns import qn
from pptx.shapes.group import GroupShape
from pptx.shapes.picture import Picture

from .output import Output, format_properties, read_or_mark, report_invalid_file

ALTERNATE_CONTENT_TAG = (
    "{http://schemas.openxmlformats.org/markup-compatibility/2006}AlternateContent"
)
MATH_TEXT_TAG = "{http://schemas.openxmlformats.org/officeDocument/2006/math}t"
NON_SHAPE_TAGS = {qn("p:nvGrpSpPr"), qn("p:grpSpPr"), qn("p:extLst")}


def render_presentation(path: Path, output: Output) -> None:
    """Add the PowerPoint file `path` to `output`."""
    with report_invalid_file("a PowerPoint presentation"):
        presentation: Any = pptx.Presentation(str(path))

    def generate_lines() -> Iterator[str]:
        size = read_or_mark(
            lambda: _format_inches(presentation.slide_width, presentation.slide_height, " x ")
        )
        yield f"[{len(presentation.slides)} slide(s) of {size} in]"
        for number, slide in enumerate(presentation.slides, 1):
            yield from _generate_slide_lines(slide, number, output)

    output.add_section("", generate_lines())


def _generate_slide_lines(slide: Any, number: int, output: Output) -> Iterator[str]:
    """Yield the properties, shapes, inherited text and speaker notes of `slide`."""
    details = format_properties(
        slide=number,
        layout=slide.slide_layout.name,
        background=lambda: (
            not slide.follow_master_background and _format_fill(slide.background.fill)
        ),
        hidden=slide.element.get("show") == "0",
    )
    yield f"[{details}]"
    yield from _render_shapes(slide.shapes, output)
    # Such shapes appear on every slide with that layout, as a logo or a footer does.
    for template in (slide.slide_layout, slide.slide_layout.slide_master):
        for element in _generate_shape_elements(template.shapes._spTree):
            if element.find(f".//{qn('p:ph')}") is None and (text := _extract_text(element)):
                yield f"[from the layout] {text}"
            if element.find(f".//{qn('a:blip')}") is not None:
                yield "[not shown: a picture from the layout]"
    if slide.has_notes_slide:
        notes = read_or_mark(lambda: getattr(slide.notes_slide.notes_text_frame, "text", ""))
        yield notes and f"[speaker notes] {notes}"


def _generate_shape_elements(container: Any) -> Iterator[Any]:
    """Yield the shape elements in `container`, including those in `mc:AlternateContent`."""
    for element in container.iterchildren("{*}*"):
        if element.tag == ALTERNATE_CONTENT_TAG:
            # The other branches repeat the content for older versions.
            for branch in element.findall("{*}*")[:1]:
                yield from _generate_shape_elements(branch)
        elif element.tag not in NON_SHAPE_TAGS:
            yield element


def _render_shapes(shapes: Any, output: Output) -> Iterator[str]:
    """Yield the lines of each of `shapes`, or a mark and the plain text if one is unreadable."""
    for element in _generate_shape_elements(shapes._spTree):
        lines = _generate_shape_lines(shapes, element, output)
        result: list[str] | str = read_or_mark(partial(list, lines), "a shape")
        yield from [result, _extract_text(element)] if isinstance(result, str) else result


def _generate_shape_lines(shapes: Any, element: Any, output: Output) -> Iterator[str]:
    """Yield the position and content of `element` in `shapes`, adding its picture to `output`."""
    shape = shapes._shape_factory(element)
    details = format_properties(
        placeholder=lambda: shape.is_placeholder and shape.placeholder_format.type.name.lower(),
        at=lambda: _format_inches(shape.left, shape.top, ", "),
        size=lambda: _format_inches(shape.width, shape.height, " x "),
        fill=lambda: hasattr(shape, "fill") and _format_fill(shape.fill),
    )
    yield f"[{shape.name or 'shape'}: {details}]"
    if isinstance(shape, GroupShape):
        yield from _render_shapes(shape.shapes, output)
    elif isinstance(shape, Picture):
        is_embedded = shape._pic.blip_rId is not None
        yield output.add_embedded_picture(shape.image.blob if is_embedded else b"")
    elif shape.has_text_frame:
        yield from map(_format_paragraph, shape.text_frame.paragraphs)
    elif getattr(shape, "has_table", False):
        for row in shape.table.rows:
            yield f"| {' | '.join(_extract_text(cell._tc) for cell in row.cells)} |"
    elif getattr(shape, "has_chart", False):
        yield from _generate_chart_lines(shape.chart)
    elif hasattr(shape, "has_chart"):
        yield "[not shown: a diagram or an embedded object]"


def _extract_text(element: Any) -> str:
    """Return the text and equations of the paragraphs in `element`, without parsing attributes."""
    text = ""
    for paragraph in element.iter(qn("a:p")):
        for child in paragraph:
            if symbols := "".join(node.text or "" for node in child.iter(MATH_TEXT_TAG)):
                text += f"[equation: {symbols}][not shown: the layout of the equation]"
            else:
                text += "\n" if child.tag == qn("a:br") else child.findtext(qn("a:t"), "")
        text += "\n"
    return text.removesuffix("\n")


def _format_paragraph(paragraph: Any) -> str:
    """Return the indented text of `paragraph`, with the distinct formats of its runs."""
    text = _extract_text(paragraph._p)
    if not text.strip():
        return ""
    fonts = (paragraph.font, *(run.font for run in paragraph.runs))
    formats = dict.fromkeys(map(_describe_font, fonts))
    text = read_or_mark(lambda: "  " * int(paragraph.level), "an indent") + text
    return f"{text} {{{'; '.join(filter(None, formats))}}}" if any(formats) else text


def _describe_font(font: Any) -> str:
    """List the properties that `font` sets."""
    return format_properties(
        bold=lambda: font.bold,
        italic=lambda: font.italic,
        font=lambda: font.name,
        size=lambda: font.size and f"{font.size.pt:g}",
        color=lambda: _format_fill(font.fill),
    )


def _generate_chart_lines(chart: Any) -> Iterator[str]:
    """Yield the title of `chart`, and the type, categories and series of each of its plots."""
    if chart.has_title and chart.chart_title.has_text_frame:
        yield f"chart title: {chart.chart_title.text_frame.text}"
    try:
        for plot in chart.plots:
            yield f"{type(plot).__name__} of: {', '.join(map(str, plot.categories))}"
            for series in plot.series:
                yield f"series {series.name}: {', '.join(map(str, series.values))}"
    except ValueError, NotImplementedError:
        yield "[not shown: the data of a chart of an unsupported type]"


def _format_fill(fill: Any) -> str:
    """Return the color of a solid `fill` as hex digits or a theme's color, and otherwise ""."""
    if fill.type != MSO_FILL.SOLID:
        return ""
    color = fill.fore_color
    if color.type == MSO_COLOR_TYPE.SCHEME:
        return str(color.theme_color.name).lower()
    return str(color.rgb) if color.type == MSO_COLOR_TYPE.RGB else ""


def _format_inches(first: Any, second: Any, separator: str) -> str:
    """Join two lengths in inches with `separator`, or return "" if either is None."""
    if first is None or second is None:
        return ""
    return f"{first.inches:.1f}{separator}{second.inches:.1f}"
