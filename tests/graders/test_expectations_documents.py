"""What the judge is shown of Office files, PDFs and pictures."""

import json
import zipfile
from io import BytesIO

import docx
import openpyxl
import pptx
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls, qn
from matplotlib.figure import Figure
from openpyxl.chart import BarChart, LineChart, Reference
from openpyxl.styles import Font
from PIL import Image
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE
from pptx.util import Inches

from skillbench.graders.expectations import renderings
from skillbench.graders.expectations.sandbox_scripts.output import Output
from skillbench.graders.expectations.sandbox_scripts.render import render_file
from skillbench.sandbox.registry import create_sandbox
from support.evals import GradedRun, create_marks

pytestmark = pytest.mark.xdist_group("documents")

# The exact texts below are those of this version. Increment both when one changes.
RECORDED_MEASUREMENT_VERSION = 2
VALUE_ERROR_MARK = "[not shown: a value that could not be read: ValueError]"


def save_to_bytes(save, **options):
    buffer = BytesIO()
    save(buffer, **options)
    return buffer.getvalue()


def create_picture(size=(40, 30)):
    return save_to_bytes(Image.new("RGB", size, "red").save, format="PNG")


def create_word_file():
    document = docx.Document()
    document.add_heading("Letter", 1)
    paragraph = document.add_paragraph("Dear ")
    run = paragraph.add_run("reader")
    run.bold = True
    document.add_comment(run, "Too formal", author="Editor")
    change = f'<w:ins {nsdecls("w")} w:id="9" w:author="a"><w:r><w:t>added</w:t></w:r></w:ins>'
    document.add_paragraph()._p.append(parse_xml(change))
    document.add_table(1, 2).rows[0].cells[1].text = "cell"
    document.add_picture(BytesIO(create_picture()))
    document.sections[0].header.paragraphs[0].text = "Top line"
    document.sections[0].footer.paragraphs[0].text = "Company 12345"
    return save_to_bytes(document.save)


def create_workbook():
    workbook = openpyxl.Workbook()
    for row in range(600):
        workbook.active.append([f"a rather long value {row} {column}" * 2 for column in range(8)])
    summary = workbook.create_sheet("Summary")
    summary.append(["Total", "=SUM(Sheet!A1:A600)"])
    summary["A1"].font = Font(bold=True, color="0000FF")
    summary.freeze_panes = "A2"
    chart = BarChart()
    chart.title = "Sales"
    chart.add_data(Reference(summary, 2, 1))
    summary.add_chart(chart)
    return save_to_bytes(workbook.save)


def create_presentation():
    presentation = pptx.Presentation()
    slide = presentation.slides.add_slide(presentation.slide_layouts[5])
    slide.shapes.title.text = "Results"
    slide.notes_slide.notes_text_frame.text = "Pause here"
    data = CategoryChartData()
    data.categories = ["North", "South"]
    data.add_series("Sales", [3, 4])
    slide.shapes.add_chart(XL_CHART_TYPE.PIE, 0, 0, 914400, 914400, data)
    return save_to_bytes(presentation.save)


def create_pdf():
    figure = Figure()
    figure.suptitle("Quarterly report")
    return save_to_bytes(figure.savefig, format="pdf")


def create_archive():
    buffer = BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("a/readme.txt", "Inside")
    return buffer.getvalue()


@pytest.fixture(scope="module")
def judge_request(tmp_path_factory, require_program):
    """The request for a run that left one file of each kind, rendered in the real sandbox."""
    require_program("bwrap")
    files = {
        "letter.docx": create_word_file(),
        "book.XLSX": create_workbook(),
        "deck.pptx": create_presentation(),
        "report.pdf": create_pdf(),
        "chart.png": create_picture((4000, 2000)),
        "bundle.zip": create_archive(),
        "fake.docx": "Only text.",
        "model.bin": b"\0\1",
    }
    run = GradedRun(tmp_path_factory.mktemp("run"), files, sandbox=create_sandbox("bubblewrap"))
    [request] = run.build_requests()
    return request


@pytest.fixture(scope="module")
def texts(judge_request):
    assert renderings.MEASUREMENT_VERSION == RECORDED_MEASUREMENT_VERSION
    return json.loads(judge_request.text)["work"]["files_written"]


def test_word_file_is_shown_with_header_footer_comment_and_tracked_change(texts):
    assert texts["letter.docx"].splitlines()[1:6] == [
        "[style Heading 1] Letter",
        "Dear {bold: reader}[comment 0]",
        "{tracked insertion: added}",
        "|  | cell |",
        "[picture 1]",
    ]
    assert texts["letter.docx, header"] == "[style Header] Top line"
    assert texts["letter.docx, footer"] == "[style Footer] Company 12345"
    assert texts["letter.docx, comments"].endswith("Too formal")


def test_workbook_shows_last_sheet_with_formula_although_first_is_cut(texts):
    assert "[not shown: characters" in texts["book.XLSX, sheet Sheet"]
    assert texts["book.XLSX, sheet Summary"] == (
        "A1: Total | B1: =SUM(Sheet!A1:A600) -> (not calculated yet)"
    )
    assert texts["book.XLSX, formatting of sheet Summary"].splitlines() == [
        "frozen at A2",
        "BarChart: title Sales, legend, series 'Summary'!$B$1",
        "A1: bold, color 0000FF",
    ]


def test_presentation_is_shown_with_chart_data_and_notes(texts):
    lines = texts["deck.pptx"].splitlines()
    assert {"Results", "series Sales: 3.0, 4.0", "[speaker notes] Pause here"} <= set(lines)


def test_pdf_and_pictures_are_attached_within_size_limit(judge_request, texts):
    assert texts["report.pdf"] == "[PDF, 1 page(s)]\n[page 1, 6.4 x 4.8 in]\nQuarterly report"
    assert {picture.label: Image.open(picture.path).size for picture in judge_request.pictures} == {
        "written: chart.png, picture": (1568, 784),
        "written: letter.docx, picture 1": (40, 30),
        "written: report.pdf, page 1": (1400, 1051),
    }


def test_other_files_are_listed_or_marked(texts):
    assert texts["bundle.zip, a/readme.txt"] == "Inside"
    assert texts["fake.docx"].startswith("[this cannot be opened as a Word document")
    assert texts["model.bin"] == "[not shown: 2 bytes that are not text]"


def test_judge_can_request_picture_beyond_limit(tmp_path):
    files = {f"{index:02}.png": create_picture((index + 1, 1)) for index in range(22)}
    [request] = GradedRun(tmp_path, files).build_requests()
    hidden_names = json.loads(request.text)["pictures_not_shown"]
    assert hidden_names == ["written: 20.png, picture", "written: 21.png, picture"]
    read_more = [{"part": hidden_names[1], "start": 0, "find": ""}]
    follow_up = request.create_follow_up(create_marks("cannot_tell", "no", read_more=read_more))
    assert follow_up.pictures[-1].label == hidden_names[1]


def render_sections(document, path):
    document.save(path)
    output = Output(path.parent)
    render_file(path, output)
    return output.sections


def create_titled_slide():
    presentation = pptx.Presentation()
    slide = presentation.slides.add_slide(presentation.slide_layouts[5])
    slide.shapes.title.text = "Results"
    return presentation, slide


def test_invalid_slide_attributes_are_marked_and_text_is_kept(tmp_path):
    presentation, slide = create_titled_slide()
    slide.shapes.add_connector(1, Inches(1), Inches(3) / 2, Inches(5), Inches(3) / 2)
    font = slide.shapes.title.text_frame.paragraphs[0].runs[0].font
    font.bold = True
    font._element.set("sz", "1050.5")
    lines = render_sections(presentation, tmp_path / "deck.pptx")[""].splitlines()
    assert lines[3] == f"Results {{bold, size {VALUE_ERROR_MARK}}}"
    assert lines[4].startswith(f"[Connector 2: at {VALUE_ERROR_MARK}")


def test_unreadable_shape_is_marked_and_text_is_kept(tmp_path):
    presentation, slide = create_titled_slide()
    del slide.shapes.title.element.nvSpPr.cNvPr.attrib["name"]
    slide.shapes.add_textbox(0, 0, 1, 1).text = "Next shape"
    lines = render_sections(presentation, tmp_path / "deck.pptx")[""].splitlines()
    assert lines[2].startswith("[not shown: a shape that could not be read")
    assert (lines[3], lines[5]) == ("Results", "Next shape")


def test_shape_in_alternate_content_is_shown_once_with_equation(tmp_path):
    presentation, slide = create_titled_slide()
    shape = slide.shapes.title.element
    equation = (
        f'<m xmlns="http://schemas.microsoft.com/office/drawing/2010/main" {nsdecls("m")}>'
        "<m:oMath><m:r><m:t>x=1</m:t></m:r></m:oMath></m>"
    )
    shape.txBody.p_lst[0].append(parse_xml(equation))
    wrapper = parse_xml(
        '<AlternateContent xmlns="http://schemas.openxmlformats.org/markup-compatibility/2006">'
        "<Choice/><Fallback/></AlternateContent>"
    )
    shape.addnext(wrapper)
    wrapper[0].append(shape)
    wrapper[1].append(slide.shapes.add_textbox(0, 0, 1, 1).element)
    lines = render_sections(presentation, tmp_path / "deck.pptx")[""].splitlines()
    assert lines[3:] == ["Results[equation: x=1][not shown: the layout of the equation]"]


@pytest.mark.parametrize(
    ("element", "name"), [('w:sz w:val="10.5"', "size"), ('w:color w:val="#1F4E79"', "color")]
)
def test_invalid_run_property_is_marked_and_text_is_kept(tmp_path, element, name):
    document = docx.Document()
    run = f"<w:r {nsdecls('w')}><w:rPr><w:b/><{element}/></w:rPr><w:t>Total</w:t></w:r>"
    document.add_paragraph()._p.append(parse_xml(run))
    text = render_sections(document, tmp_path / "letter.docx")[""]
    assert f"{{bold, {name} {VALUE_ERROR_MARK}: Total}}" in text


def test_invalid_margin_and_missing_picture_are_marked_and_text_is_kept(tmp_path):
    document = docx.Document()
    document.sections[0]._sectPr.pgMar.set(qn("w:top"), "invalid")
    document.add_picture(BytesIO(create_picture()))
    document.element.xpath(".//a:blip")[0].set(qn("r:embed"), "missing")
    document.add_paragraph("Total")
    lines = render_sections(document, tmp_path / "letter.docx")[""].splitlines()
    assert f"margins of {VALUE_ERROR_MARK}, 1.25" in lines[0]
    assert lines[1:3] == ["[not shown: a picture that could not be read: KeyError]", "Total"]


def test_vml_watermark_is_shown(tmp_path):
    document = docx.Document()
    watermark = (
        f'<w:r {nsdecls("w")} xmlns:v="urn:schemas-microsoft-com:vml"><w:pict>'
        '<v:shapetype><v:textpath on="t"/></v:shapetype>'
        '<v:shape><v:textpath string="DRAFT"/></v:shape></w:pict></w:r>'
    )
    document.sections[0].header.paragraphs[0]._p.append(parse_xml(watermark))
    sections = render_sections(document, tmp_path / "letter.docx")
    assert sections["header"] == "[style Header] [WordArt or watermark: DRAFT]"


def test_smart_art_is_marked(tmp_path):
    document = docx.Document()
    diagram = f"<w:r {nsdecls('w', 'dgm')}><w:drawing><dgm:relIds/></w:drawing></w:r>"
    document.add_paragraph()._p.append(parse_xml(diagram))
    assert "[not shown: a SmartArt diagram]" in render_sections(document, tmp_path / "a.docx")[""]


def test_picture_on_slide_layout_is_marked(tmp_path):
    presentation = pptx.Presentation()
    layout = presentation.slide_layouts[6]
    presentation.slides.add_slide(layout)
    picture = parse_xml(
        f"<p:pic {nsdecls('a')} xmlns:p='{layout.element.nsmap['p']}'><a:blip/></p:pic>"
    )
    layout.shapes._spTree.append(picture)
    assert "a picture from the layout]" in render_sections(presentation, tmp_path / "a.pptx")[""]


def test_combination_chart_is_shown_with_every_plot(tmp_path):
    workbook = openpyxl.Workbook()
    bar_chart, line_chart = BarChart(), LineChart()
    bar_chart.add_data(Reference(workbook.active, 1, 1))
    line_chart.add_data(Reference(workbook.active, 2, 1))
    bar_chart += line_chart
    workbook.active.add_chart(bar_chart)
    sections = render_sections(workbook, tmp_path / "book.xlsx")
    assert sections["formatting of sheet Sheet"].splitlines() == [
        "BarChart: legend, series 'Sheet'!$A$1",
        "LineChart: combined with BarChart, series 'Sheet'!$B$1",
    ]


def test_macro_enabled_suffixes_are_rendered(tmp_path):
    files = {"book.xltm": create_workbook(), "deck.pptm": create_presentation()}
    [request] = GradedRun(tmp_path, files).build_requests()
    texts = json.loads(request.text)["work"]["files_written"]
    assert texts["book.xltm, sheet Summary"].startswith("A1: Total")
    assert "Results" in texts["deck.pptm"].splitlines()
