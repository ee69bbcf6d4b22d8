"""Render a Word document with python-docx: its body, headers, footers, notes and comments."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import docx
from docx.opc.constants import RELATIONSHIP_TYPE
from docx.oxml import parse_xml
from docx.oxml.ns import qn
from docx.text.paragraph import Paragraph
from docx.text.run import Run

from .output import Output, format_properties, read_or_mark, report_invalid_file

STORY_TITLES = {
    RELATIONSHIP_TYPE.HEADER: "header",
    RELATIONSHIP_TYPE.FOOTER: "footer",
    RELATIONSHIP_TYPE.FOOTNOTES: "footnotes",
    RELATIONSHIP_TYPE.ENDNOTES: "endnotes",
    RELATIONSHIP_TYPE.COMMENTS: "comments",
}
NOTE_TAGS = {qn(f"w:{name}"): name for name in ("footnote", "endnote", "comment")}
# Word stores a text box twice, the second time for older versions.
FALLBACK_TAG = "{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback"
VML_TEXT_TAG = "{urn:schemas-microsoft-com:vml}textpath"
OMITTED_SUBJECT_BY_TAG = {
    qn("c:chart"): "a chart",
    qn("dgm:relIds"): "a SmartArt diagram",
    "{urn:schemas-microsoft-com:vml}imagedata": "a legacy picture or an embedded object",
}


def render_document(path: Path, output: Output) -> None:
    """Add the Word file `path` to `output`, with a section for each of its stories."""
    with report_invalid_file("a Word document"):
        document = docx.Document(str(path))
    renderer = _StoryRenderer(document, document.part, output)
    body_lines = list(renderer.generate_lines(document.element.body))
    output.add_section("", [*_describe_layout(document), *body_lines, *renderer.describe_styles()])
    for number, relationship in enumerate(document.part.rels.values(), 1):
        if title := STORY_TITLES.get(relationship.reltype):
            part = relationship.target_part
            lines = _StoryRenderer(document, part, output).generate_lines(parse_xml(part.blob))
            output.add_section(f"{title} {number}" if title in output.sections else title, lines)


def _describe_layout(document: Any) -> Iterator[str]:
    """Yield the page size and margins of each section of `document`."""
    for section in document.sections:
        size = [_format_length(section, f"page_{name}") for name in ("width", "height")]
        margins = [
            _format_length(section, f"{side}_margin") for side in ("top", "right", "bottom", "left")
        ]
        yield f"[pages of {' x '.join(size)} in, with margins of {', '.join(margins)} in]"


def _format_length(section: Any, attribute: str) -> str:
    """Return the length `attribute` of `section` in inches, or "default" if it is unset."""
    return read_or_mark(
        lambda: (
            "default" if (length := getattr(section, attribute)) is None else f"{length.inches:.2f}"
        )
    )


def _describe_font(font: Any) -> str:
    """List the properties that `font` sets."""
    return format_properties(
        bold=lambda: font.bold,
        italic=lambda: font.italic,
        underlined=lambda: bool(font.underline),
        struck_out=lambda: font.strike,
        hidden=lambda: font.hidden,
        font=lambda: font.name,
        size=lambda: font.size and f"{font.size.pt:g}",
        color=lambda: font.color.rgb and str(font.color.rgb),
    )


class _StoryRenderer:
    """Renders the content of `part`, which is the body of `document` or a header or the like.

    It walks the elements, because python-docx's lists of paragraphs omit content controls, text
    boxes and tracked changes.
    """

    def __init__(self, document: Any, part: Any, output: Output) -> None:
        self._document = document
        self._part = part
        self._output = output
        self._styles = {style.style_id: style for style in document.styles}
        self._used_style_ids = {"Normal"}

    def generate_lines(self, container: Any) -> Iterator[str]:
        """Yield a line for each paragraph and each table row in the element `container`."""
        for element in container:
            if element.tag == qn("w:p"):
                yield from self._generate_paragraph_lines(element)
            elif element.tag == qn("w:tr"):
                cells = (cell for cell in element.iter(qn("w:tc")) if _get_row(cell) is element)
                yield f"| {' | '.join(map(self._format_cell, cells))} |"
            elif element.tag in NOTE_TAGS:
                if text := " ".join(filter(None, self.generate_lines(element))):
                    author = element.get(qn("w:author"))
                    attribution = f" by {author}" if author else ""
                    note_id = element.get(qn("w:id"))
                    yield f"[{NOTE_TAGS[element.tag]} {note_id}{attribution}] {text}"
            else:
                yield from self.generate_lines(element)

    def describe_styles(self) -> Iterator[str]:
        """Yield the font of each paragraph style that the rendered lines use."""
        for style_id in sorted(self._used_style_ids & self._styles.keys()):
            style = self._styles[style_id]
            if hasattr(style, "font") and (font := _describe_font(style.font)):
                yield f"[the style {style.name} has: {font}]"

    def _format_cell(self, cell: Any) -> str:
        """Return the text of a table `cell` on one line, with its fill."""
        fills = [fill for fill in cell.xpath("./w:tcPr/w:shd/@w:fill") if fill != "auto"]
        text = " / ".join(filter(None, self.generate_lines(cell)))
        return f"[fill {fills[0]}] {text}" if fills else text

    def _generate_paragraph_lines(self, element: Any) -> Iterator[str]:
        """Yield the paragraph `element` with its style, and then the lines of its text boxes."""
        runs = [
            run for run in element.iter(qn("w:r")) if next(run.iterancestors(qn("w:p"))) is element
        ]
        text = ""
        for properties, group in groupby(runs, self._describe_run):
            content = "".join(map(self._format_run, group))
            text += f"{{{properties}: {content}}}" if properties and content.strip() else content
        text += "".join(element.xpath("./m:oMath//m:t/text() | ./m:oMathPara//m:t/text()"))
        if text.strip():
            self._used_style_ids.add(element.style or "Normal")
            style = self._styles.get(element.style)
            alignment = element.xpath("./w:pPr/w:jc/@w:val")
            properties = format_properties(
                style=style is not None and style.name,
                list_item=bool(element.xpath("./w:pPr/w:numPr")),
                aligned=alignment and alignment[0],
            )
            yield f"[{properties}] {text}" if properties else text
        for run in runs:
            for box in run.iter(qn("w:txbxContent")):
                if next(box.iterancestors(FALLBACK_TAG), None) is None:
                    yield from (f"[text box] {line}" for line in self.generate_lines(box) if line)

    def _describe_run(self, element: Any) -> str:
        """List the formatting of the run `element`, and whether it is a change, link or field."""
        parent = element.getparent()
        link = self._part.rels.get(parent.get(qn("r:id")))
        context = format_properties(
            tracked_insertion=parent.tag in (qn("w:ins"), qn("w:moveTo")),
            tracked_deletion=parent.tag in (qn("w:del"), qn("w:moveFrom")),
            link_to=link and link.target_ref,
            field=parent.get(qn("w:instr")),
        )
        font = Run(element, Paragraph(parent, self._document)).font
        return ", ".join(filter(None, [context, _describe_font(font)]))

    def _format_run(self, element: Any) -> str:
        """Return the text of the run `element`, with marks for its fields, notes and pictures."""
        text = str(element.text) + "".join(element.xpath("./w:delText/text()"))
        if len(element) == len(element.findall(qn("w:t"))) + len(element.findall(qn("w:rPr"))):
            return text
        marks = [f"[field {code.strip()}]" for code in element.xpath("./w:instrText/text()")]
        marks += ["[page break]" for _ in element.xpath("./w:br[@w:type='page']")]
        marks += [
            f"[not shown: {OMITTED_SUBJECT_BY_TAG[child.tag]}]"
            for child in element.iter(*OMITTED_SUBJECT_BY_TAG)
            if next(child.iterancestors(FALLBACK_TAG), None) is None
        ]
        marks += [f"[alt text: {alt}]" for alt in element.xpath(".//wp:docPr/@descr") if alt]
        for name in NOTE_TAGS.values():
            note_ids = element.xpath(f"./w:{name}Reference/@w:id")
            marks += [f"[{name} {note_id}]" for note_id in note_ids]
        marks += [
            f"[WordArt or watermark: {shape.get('string')}]"
            for shape in element.iter(VML_TEXT_TAG)
            if shape.get("string") and next(shape.iterancestors(FALLBACK_TAG), None) is None
        ]
        marks += map(self._add_picture, element.xpath(".//a:blip/@r:embed"))
        return text + "".join(marks)

    def _add_picture(self, relationship_id: str) -> str:
        """Add the picture with `relationship_id` to the output, and return its mark."""
        return read_or_mark(
            lambda: self._output.add_embedded_picture(
                self._part.related_parts[relationship_id].blob
            ),
            "a picture",
        )


def _get_row(cell: Any) -> Any:
    """Return the table row that contains the element `cell`."""
    return next(cell.iterancestors(qn("w:tr")))
