"""Read a delimited table with one run per row, tolerating the variations of spreadsheet exports."""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from unicodedata import normalize

from skillbench.compare.arms import ColumnNames, InputRun, RunSource, normalize_name
from skillbench.compare.quoting import quote_names, quote_value
from skillbench.errors import UserError
from skillbench.formatting.columns import ADAPTIVE_COLUMN, CHARGE_COLUMN

DELIMITERS = ",;\t|"
# A title, a description and empty rows may precede the header.
MAX_HEADER_LINE_NUMBER = 100
UNNAMED_REPS_NOTE = (
    "With no rep column, rows of the same task and condition count as separate runs."
)
CHARGE_NOTE = "If the runs shared a prompt cache, their charges depend on the order of the runs."


def parse_table(path: Path, text: str, columns: ColumnNames) -> RunSource:
    """Find the header in `text`, the content of `path`, and return a source that parses it lazily.

    `columns` overrides the column names `task`, `condition`, `rep` and `score`; `rep` is optional
    unless overridden. Raise UserError if a column is absent or duplicated, and during iteration for
    a malformed row.
    """
    lines = (match[0] for match in re.finditer(".*\n|.+", normalize("NFC", text)))
    task_column = normalize_name(columns.task or "task")
    arm_column = normalize_name(columns.arm or "condition")
    rep_column = normalize_name(columns.rep or "rep")
    score_column = normalize_name(columns.score or "score")
    data_columns = [task_column, arm_column, rep_column, score_column]
    required_columns = [name for name in data_columns if name != "rep" or columns.rep]
    used_columns = [*data_columns, "notice"]
    header_line_number, delimiter, header = _find_header(path, lines, required_columns)
    if duplicates := [name for name in used_columns if header.count(name) > 1]:
        raise UserError(
            f"{path}, line {header_line_number}: duplicate column {quote_names(duplicates)}."
        )
    column_indices = [header.index(name) if name in header else None for name in used_columns]
    column_count = max(index for index, name in enumerate(header) if name) + 1
    # Another tool's table need not number its reps. With the default columns, a repeated row
    # without a rep is an error.
    has_unnamed_reps = rep_column not in header and bool(columns.task or columns.arm)
    notes = [UNNAMED_REPS_NOTE] if has_unnamed_reps else []
    if score_column == (CHARGE_COLUMN if CHARGE_COLUMN in header else "cost_usd"):
        notes.append(CHARGE_NOTE)

    def iter_runs() -> Iterator[InputRun]:
        """Yield a run for each row, skipping empty rows, comments and repeated headers."""
        for line_number, cells in _iter_rows(path, lines, delimiter, header_line_number):
            if any(cells[column_count:]) and (header[-1] or len(cells) > len(header)):
                raise UserError(
                    f"{path}, line {line_number}: more cells than the header has. Quote any value "
                    f"that contains {quote_value(delimiter)}."
                )
            cells += [""] * (column_count - len(cells))
            task, arm, rep, score, notice = [
                "" if index is None else cells[index] for index in column_indices
            ]
            is_header = score.casefold() == score_column and normalize_name(task) == task_column
            is_comment = cells[0].startswith("#") and not any(cells[1:])
            if is_header or is_comment or not any(cells):
                continue
            if not arm:
                raise UserError(
                    f"{path}, line {line_number}: the {quote_value(arm_column)} cell is empty. "
                    "Set it in every row, and remove rows of totals or notes."
                )
            rep_name = None if has_unnamed_reps else rep
            yield InputRun(f"line {line_number}", task, arm, rep_name, score, notice=notice)

    return RunSource(
        path,
        iter_runs(),
        default_decimal_separator=None if delimiter == ";" else ".",
        note=" ".join(notes),
        is_adaptive=ADAPTIVE_COLUMN in header,
    )


def _iter_rows(
    path: Path, lines: Iterator[str], delimiter: str, header_line_number: int
) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and the stripped cells of each row in `lines`.

    `lines` must start just after the header, which is line `header_line_number` of `path`. Raise
    UserError for invalid quoting.
    """
    # Ignored columns may contain entire transcripts.
    csv.field_size_limit(2**31 - 1)
    # Without `strict`, an unclosed quote would silently consume the rest of the file.
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line_number = header_line_number + 1
    try:
        for cells in reader:
            yield line_number, list(map(str.strip, cells))
            line_number = header_line_number + reader.line_num + 1
    except csv.Error as error:
        raise UserError(
            f"{path}, line {line_number}: a quote is not closed properly ({error})."
        ) from None


def _find_header(
    path: Path, lines: Iterator[str], required_columns: list[str]
) -> tuple[int, str, list[str]]:
    """Consume `lines` through the first that has all `required_columns`, or raise UserError.

    Return its line number, its delimiter and its normalized column names.
    """
    absent_columns = required_columns
    for line_number, line in enumerate(islice(lines, MAX_HEADER_LINE_NUMBER), start=1):
        for delimiter in DELIMITERS:
            cells = next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True))
            header = [normalize_name(cell) for cell in cells]
            absent_from_line = [name for name in required_columns if name not in header]
            if not absent_from_line:
                return line_number, delimiter, header
            absent_columns = min(absent_columns, absent_from_line, key=len)
    raise UserError(
        f"{path}: no column named {quote_names(absent_columns)}. Specify the column names with "
        "--task-column, --condition-column and --score."
    )
