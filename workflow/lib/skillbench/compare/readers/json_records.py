"""Parse JSON and JSON Lines, and read the dotted fields of their records."""

import json
import re
from collections import ChainMap, Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from unicodedata import normalize

from skillbench.compare.arms import MAX_FILE_BYTES, ColumnNames, InputRun
from skillbench.compare.quoting import quote_names
from skillbench.errors import UserError
from skillbench.files import read_text

type JsonObject = dict[str, Any]

WHITESPACE_PATTERN = re.compile(r"[\s\ufeff]*")


def iter_json_values(path: Path, text: str) -> Iterator[tuple[str, Any]]:
    """Yield ("line N", value) for each top-level JSON value in `text`, the content of `path`.

    Raise UserError for invalid JSON or a duplicate key.
    """

    def build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        mapping = dict(pairs)
        if len(mapping) < len(pairs):
            check_unique_names(path, "key", [key for key, _ in pairs])
        return mapping

    decoder = json.JSONDecoder(object_pairs_hook=build_object)
    line_number = 1
    start = end = 0
    while (whitespace := WHITESPACE_PATTERN.match(text, end)) and whitespace.end() < len(text):
        line_number += text.count("\n", start, whitespace.end())
        start = whitespace.end()
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            raise UserError(f"{path}: not valid JSON ({error}).") from None
        yield f"line {line_number}", value


def load_json(path: Path) -> Any:
    """Return the JSON value in `path`. Raise UserError unless there is exactly one."""
    values = [value for _, value in iter_json_values(path, read_text(path, MAX_FILE_BYTES))]
    if len(values) != 1:
        raise UserError(
            f"{path}: not valid JSON (expected one top-level value, found {len(values):,})."
        )
    return values[0]


def check_unique_names(path: Path, noun: str, names: list[str]) -> None:
    """Raise UserError if an item of `names` occurs more than once.

    The message names `path`, the file that they came from, and `noun`, their kind, such as "key".
    """
    if duplicates := [name for name, count in Counter(names).items() if count > 1]:
        raise UserError(f"{path}: duplicate {noun} {quote_names(duplicates)}.")


def get_field(record: object, dotted_name: str) -> Any:
    """Return the value at a `dotted_name` such as `result.scores.0`, or None if it is absent.

    A key may itself contain dots.
    """
    if isinstance(record, list):
        record = {str(index): value for index, value in enumerate(record)}
    if not isinstance(record, dict):
        return None
    if dotted_name in record:
        return record[dotted_name]
    candidates = (
        get_field(record[key], dotted_name[len(key) + 1 :])
        for key in record
        if dotted_name.startswith(f"{key}.")
    )
    return next((value for value in candidates if value is not None), None)


def convert_to_name(value: object) -> str:
    """Convert `value` to a stripped NFC string: "" for None, and JSON text for a non-string."""
    if value is None:
        return ""
    if not isinstance(value, str):
        value = json.dumps(value, ensure_ascii=False, sort_keys=True)
    return normalize("NFC", value.strip())


def apply_column_overrides(
    path: Path, records: Iterable[tuple[InputRun, object]], columns: ColumnNames
) -> Iterator[InputRun]:
    """Yield the run of each (run, JSON record) in `records`, with the overrides in `columns`.

    Each non-empty item of `columns` is a dotted field of the record, whose value replaces the run's
    attribute of that name. Raise UserError, naming `path`, if a record lacks such a task, arm or
    rep field, or, after the last run, if no record has such a score field.
    """
    field_names = {attribute: name for attribute, name in columns._asdict().items() if name}
    unseen_fields = set(field_names.values())
    for run, record in records:
        overrides: dict[str, Any] = {}
        absent_fields = []
        for attribute, name in field_names.items():
            value = get_field(record, name)
            if value is not None:
                unseen_fields.discard(name)
            if attribute != "score":
                if value in (None, ""):
                    absent_fields.append(name)
                value = convert_to_name(value)
            overrides[attribute] = value
        if absent_fields:
            raise UserError(
                f"{path}, {run.location}: no field {quote_names(absent_fields)}. Specify the field "
                "names with --task-column, --condition-column and --rep-column."
            )
        if columns.task and run.context:
            # The user's task field may group several questions on purpose.
            overrides["context"] = run.context._replace(question="")
        yield run._replace(**overrides)
    if unseen_fields:
        raise UserError(
            f"{path}: no run has a field {quote_names(unseen_fields)}. "
            "Specify another with --score."
        )


def disambiguate_names(entries: list[tuple[str, JsonObject]]) -> list[str]:
    """Return a name for each (name, settings) in `entries`, in order.

    " key=value" is appended for each setting that differs among the entries with that name.
    """
    settings_by_name = defaultdict(list)
    for name, settings in entries:
        settings_by_name[name].append(settings)
    differing_keys = {
        name: [
            key
            for key in sorted(ChainMap(*group))
            if any(settings.get(key) != group[0].get(key) for settings in group)
        ]
        for name, group in settings_by_name.items()
    }
    unique_names = []
    for name, settings in entries:
        suffixes = (f" {key}={convert_to_name(settings.get(key))}" for key in differing_keys[name])
        unique_names.append(convert_to_name(name + "".join(suffixes)))
    return unique_names


def omit_keys(mapping: JsonObject | None, *keys: str) -> JsonObject:
    """Return a copy of `mapping` without `keys`, or {} if it is None."""
    return {key: value for key, value in (mapping or {}).items() if key not in keys}
