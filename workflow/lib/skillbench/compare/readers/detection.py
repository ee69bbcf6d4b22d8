"""Detect the format of an input path, and dispatch to its reader."""

import re
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

from skillbench.compare.arms import (
    MAX_FILE_BYTES,
    ArmScores,
    ColumnNames,
    InputRun,
    RunSource,
    select_arms,
)
from skillbench.compare.quoting import quote_value
from skillbench.compare.readers.evalkit import parse_outcomes
from skillbench.compare.readers.harbor import read_harbor_job
from skillbench.compare.readers.inspect_log import read_inspect_log
from skillbench.compare.readers.json_records import (
    apply_column_overrides,
    get_field,
    iter_json_values,
    load_json,
)
from skillbench.compare.readers.plugin_eval import parse_plugin_eval
from skillbench.compare.readers.promptfoo import parse_promptfoo_rows
from skillbench.compare.readers.skill_creator import parse_benchmark
from skillbench.compare.readers.table import UNNAMED_REPS_NOTE, parse_table
from skillbench.errors import UserError
from skillbench.files import read_text


def read_arms(path: Path, columns: ColumnNames, arm_names: Sequence[str] = ()) -> list[ArmScores]:
    """Read each of `arm_names` from the file or directory `path`, in any supported format.

    `columns` overrides the format's column or field names. If `arm_names` is empty, read the
    format's default arm, or else the only arm. Raise UserError for invalid input.
    """
    try:
        source = _read_source(path, columns, arm_names)
    except (KeyError, TypeError, AttributeError, RecursionError) as error:
        raise UserError(
            f"{path}: unexpected structure for the detected format ({quote_value(error)})."
        ) from None
    return [source] if isinstance(source, ArmScores) else select_arms(source, arm_names)


def _read_source(
    path: Path, columns: ColumnNames, arm_names: Sequence[str]
) -> RunSource | ArmScores:
    """Detect the format of `path` and return its runs, or the scores of an evalkit outcomes file.

    `arm_names` is empty unless the path was passed as `--table`.
    """
    is_table = bool(arm_names)
    if path.is_dir():
        return read_harbor_job(path, columns)
    suffix = path.suffix.lower()
    if suffix == ".eval":
        return read_inspect_log(path, columns.score)
    text = read_text(path, MAX_FILE_BYTES)
    if is_table and "json" not in suffix and not re.match(r"\s*(\[\s*)?\{", text):
        return parse_table(path, text, columns)
    if suffix in (".csv", ".tsv") and not is_table:
        raise UserError(f"{path}: pass a CSV or TSV file with --table.")

    remaining_values = iter_json_values(path, text)
    leading_values = list(islice(remaining_values, 2))
    if not leading_values:
        raise UserError(f"{path}: the file is empty.")
    document: Any = leading_values[0][1] if len(leading_values) == 1 else None
    if get_field(document, "eval.task"):
        return read_inspect_log(path, columns.score)
    if get_field(document, "n_total_trials") and get_field(document, "stats"):
        return read_harbor_job(path.parent, columns)
    if get_field(document, "cases.0.arms") is not None:
        return parse_plugin_eval(path, document, columns)
    if isinstance(get_field(document, "results.results"), list):
        return parse_promptfoo_rows(path, get_field(document, "results.results"), columns, document)
    if _is_benchmark(path, document, is_table):
        return parse_benchmark(path, document, columns, arm_names)

    if isinstance(document, list):
        leading_values = [(f"item {number}", row) for number, row in enumerate(document, start=1)]
    first_row = leading_values[0][1] if leading_values else None
    rows = chain(leading_values, remaining_values)
    if all(get_field(first_row, name) is not None for name in ("testCase", "promptIdx")):
        return parse_promptfoo_rows(path, [row for _, row in rows], columns)
    if is_table or columns.task or suffix == ".jsonl":
        return _parse_json_rows(path, rows, first_row, columns, is_table)
    if any(columns):
        raise UserError(
            f"{path}: an outcomes file has no columns. Omit --score and the --*-column flags."
        )
    return parse_outcomes(path, document or load_json(path))


def _is_benchmark(path: Path, document: object, is_table: bool) -> bool:
    """Return whether `document`, read from `path`, is meant as skill-creator's benchmark.json.

    Unless `is_table`, the file's name proves nothing, since an outcomes file may have any name.
    """
    return isinstance(document, dict) and (
        isinstance(get_field(document, "runs.0"), dict)
        or "run_summary" in document
        or isinstance(document.get("skill_name"), str)
        or (is_table and path.name == "benchmark.json")
    )


def _parse_json_rows(
    path: Path,
    rows: Iterable[tuple[str, object]],
    first_row: object,
    columns: ColumnNames,
    is_table: bool,
) -> RunSource:
    """Return a source that lazily reads one run from each (location, record) in `rows`.

    The fields are `task`, `condition`, `rep` and `score`, unless `columns` overrides them.
    `condition` and `rep` are used only if `first_row`, the first record, has them: a file with one
    arm need not name it, and reps need no numbers. `is_table` (the path was passed as `--table`)
    makes `condition` required.
    """
    has_arm_field = is_table or get_field(first_row, "condition") is not None
    has_rep_field = get_field(first_row, "rep") is not None
    columns = ColumnNames(
        task=columns.task or "task",
        arm=columns.arm or ("condition" if has_arm_field else None),
        rep=columns.rep or ("rep" if has_rep_field else None),
        score=columns.score or "score",
    )
    records = ((InputRun(location, "", "", None, None), row) for location, row in rows)
    runs = apply_column_overrides(path, records, columns)
    return RunSource(path, runs, note="" if columns.rep else UNNAMED_REPS_NOTE)
