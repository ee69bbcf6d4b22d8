"""Render an Excel workbook with openpyxl: each sheet's values, formulas, formatting and charts."""

from collections import defaultdict
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.utils import get_column_letter

from .output import Output, format_properties, report_invalid_file

MAX_LISTED_RANGE_COUNT = 40
MAX_LISTED_FORMAT_COUNT = 60


def render_workbook(path: Path, output: Output) -> None:
    """Add the workbook `path` to `output`, with a section for each sheet and for its formatting."""
    with report_invalid_file("an Excel workbook"):
        workbook: Any = openpyxl.load_workbook(path)
    lines = [f"[workbook with the sheets: {', '.join(workbook.sheetnames)}]"]
    lines += [f"[name {name} = {item.value}]" for name, item in workbook.defined_names.items()]
    output.add_section("", lines)
    results = None
    for sheet in workbook.worksheets:
        # `iter_rows` would create every empty cell up to the last row and column.
        cells = [cell for _, cell in sorted(sheet._cells.items())]
        if results is None and any(cell.data_type == "f" for cell in cells):
            results = openpyxl.load_workbook(path, data_only=True)
        title = f"sheet {sheet.title}"
        output.add_section(title, _generate_rows(cells, results and results[sheet.title]))
        features = [*_describe_features(sheet, output), *_describe_formats(cells)]
        output.add_section(f"formatting of {title}", features)
    for sheet in workbook.chartsheets:
        output.add_section(f"sheet {sheet.title}", map(_describe_chart, sheet._charts))


def _generate_rows(cells: list[Any], results: Any) -> Iterator[str]:
    """Yield the non-empty `cells` by row. The sheet `results` has the formulas' stored values."""
    texts_by_row = defaultdict(list)
    for cell in cells:
        # An array formula is an object.
        value = getattr(cell.value, "text", cell.value)
        notes = format_properties(
            comment=cell.comment and repr(cell.comment.text),
            link_to=cell.hyperlink and (cell.hyperlink.target or cell.hyperlink.location),
        )
        if cell.data_type == "f":
            result = results[cell.coordinate].value
            value = f"{value} -> {'(not calculated yet)' if result is None else result}"
        if value is not None or notes:
            text = f"{cell.coordinate}: {'' if value is None else value}"
            texts_by_row[cell.row].append(f"{text} [{notes}]" if notes else text)
    yield from map(" | ".join, texts_by_row.values())
    if not texts_by_row:
        yield "[empty]"


def _describe_features(sheet: Any, output: Output) -> Iterator[str]:
    """Yield a line for each property of `sheet` other than its cells, adding its pictures."""
    widths = [f"{name} {column.width:g}" for name, column in sheet.column_dimensions.items()]
    dimensions = [*sheet.column_dimensions.items(), *sheet.row_dimensions.items()]
    yield format_properties(
        hidden_sheet=sheet.sheet_state != "visible",
        frozen_at=sheet.freeze_panes,
        filter_on=sheet.auto_filter.ref,
        protected=sheet.protection.sheet,
        column_widths=" ".join(widths),
        hidden=" ".join(str(name) for name, dimension in dimensions if dimension.hidden),
        merged=" ".join(sorted(map(str, sheet.merged_cells.ranges))),
        page_header=_join_margin_text(sheet.oddHeader),
        page_footer=_join_margin_text(sheet.oddFooter),
    )
    for name, reference in sheet.tables.items():
        yield f"table {name} at {reference}"
    for area in sheet.conditional_formatting:
        for rule in area.rules:
            fill = rule.dxf and rule.dxf.fill and _format_color(rule.dxf.fill.bgColor)
            details = format_properties(operator=rule.operator, formula=rule.formula, fill=fill)
            yield f"conditional format {rule.type} on {area.sqref}: {details}"
    for rule in sheet.data_validations.dataValidation:
        details = format_properties(
            operator=rule.operator, first=rule.formula1, second=rule.formula2
        )
        yield f"validation {rule.type} on {rule.sqref}: {details}"
    # openpyxl has no public attribute for these.
    yield from map(_describe_chart, sheet._charts)
    yield from (f"pivot table {pivot.name} at {pivot.location.ref}" for pivot in sheet._pivots)
    for image in sheet._images:
        assert isinstance(image.ref, BytesIO)
        yield output.add_embedded_picture(image.ref.getvalue())


def _join_margin_text(margin: Any) -> str:
    """Return the left, center and right text of a printed header or footer."""
    return " ".join(filter(None, [margin.left.text, margin.center.text, margin.right.text]))


def _describe_chart(chart: Any) -> str:
    """Return the type, titles and data ranges of each plot of `chart`, one per line."""
    lines = []
    # A combination chart has several plots. The first is `chart` itself.
    for plot in chart._charts:
        sources = [series.val or series.yVal for series in plot.series]
        details = format_properties(
            combined_with=plot is not chart and type(chart).__name__,
            title=_get_title(plot),
            x_axis=_get_title(getattr(plot, "x_axis", None)),
            y_axis=_get_title(getattr(plot, "y_axis", None)),
            legend=plot is chart and chart.legend is not None,
            series=" ".join(source.numRef.f for source in sources if source and source.numRef),
        )
        lines.append(f"{type(plot).__name__}: {details}")
    return "\n".join(lines)


def _get_title(owner: Any) -> str:
    """Return the literal title of a chart or an axis, or "" if `owner` is None or has none."""
    rich_text = owner and owner.title and owner.title.tx and owner.title.tx.rich
    paragraphs = rich_text.p if rich_text else ()
    return "".join(run.t or "" for paragraph in paragraphs for run in paragraph.r or ())


def _describe_formats(cells: list[Any]) -> Iterator[str]:
    """Yield each distinct format among `cells`, with the ranges that have it."""
    cells_by_style = defaultdict(list)
    for cell in cells:
        if cell.has_style:
            cells_by_style[cell.style_id].append(cell)
    groups = list(cells_by_style.values())
    for group in groups[:MAX_LISTED_FORMAT_COUNT]:
        ranges = _merge_ranges(group)
        if len(ranges) > MAX_LISTED_RANGE_COUNT:
            ranges[MAX_LISTED_RANGE_COUNT:] = [f"and more, {len(group)} cells in all"]
        yield f"{' '.join(ranges)}: {_describe_format(group[0])}"
    if len(groups) > MAX_LISTED_FORMAT_COUNT:
        yield f"[not shown: {len(groups) - MAX_LISTED_FORMAT_COUNT} more formats]"


def _merge_ranges(cells: list[Any]) -> list[str]:
    """Return ranges such as "B2:B9" that cover `cells`, each within one column."""
    spans: list[list[int]] = []
    for column, row in sorted((cell.column, cell.row) for cell in cells):
        if spans and spans[-1][0] == column and spans[-1][2] == row - 1:
            spans[-1][2] = row
        else:
            spans.append([column, row, row])
    return [
        f"{get_column_letter(column)}{first}"
        + (f":{get_column_letter(column)}{last}" if last > first else "")
        for column, first, last in spans
    ]


def _describe_format(cell: Any) -> str:
    """List the font, fill, number format, alignment and border of `cell`."""
    font = cell.font
    sides = (cell.border.left, cell.border.right, cell.border.top, cell.border.bottom)
    return format_properties(
        bold=font.b,
        italic=font.i,
        underlined=bool(font.u),
        font=font.name,
        size=font.sz and f"{font.sz:g}",
        color=_format_color(font.color),
        fill=getattr(cell.fill, "patternType", None) and _format_color(cell.fill.fgColor),
        number_format=cell.number_format != "General" and cell.number_format,
        aligned=cell.alignment.horizontal,
        wrapped=cell.alignment.wrap_text,
        border=any(side and side.style for side in sides),
    )


def _format_color(color: Any) -> str:
    """Return `color` as six hex digits or a palette entry, or "" if it is None."""
    if color is None:
        return ""
    return str(color.rgb)[-6:] if color.type == "rgb" else f"{color.type} {color.value}"
