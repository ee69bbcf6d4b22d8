"""Base classes for stored JSON records and for the settings that users write in YAML."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self, override

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from skillbench.errors import UserError, format_suggestion
from skillbench.files import read_text, write_atomic

if TYPE_CHECKING:
    from pydantic_core import ErrorDetails

FORMAT_VERSION = 2
MAX_QUOTED_LENGTH = 60
# Pydantic adds the type of a union's member to the location of an error.
UNION_TAG = re.compile(r"\[|^constrained-")
REQUIREMENTS = {
    "bool": "be true or false",
    "int": "be a whole number",
    "float": "be a plain number, such as 30 or 0.5",
    "finite_number": "be a finite number",
    "greater_than": "be more than {gt:g}",
    "greater_than_equal": "be at least {ge:g}",
    "less_than_equal": "be at most {le:g}",
    "literal_error": "be {expected}",
    "string_type": "be text",
    "string_too_short": "have some text",
    "string_too_long": "have at most {max_length} characters",
    "string_pattern_mismatch": "match the pattern {pattern}",
    "too_short": "have at least {min_length} item(s)",
    "path_type": "be a path",
    "list_type": "be a list, such as [a, b]",
    "tuple_type": "be a list, such as [a, b]",
    "dict_type": "be lines of the form `key: value`",
    "model_type": "be lines of the form `key: value`",
}
"""What a value should do, by pydantic's error type or that type's first word."""


class FrozenModel(BaseModel):
    """An immutable, typed value."""

    model_config = ConfigDict(
        frozen=True,
        # Deferred, so that a command builds validators only for the classes that it uses.
        defer_build=True,
        ser_json_inf_nan="strings",
        # A field's alias is its stored JSON key, which stays fixed when the field is renamed.
        validate_by_name=True,
        serialize_by_alias=True,
    )

    @override
    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Return a copy with the fields in `update` replaced. Raise `TypeError` for other keys.

        Pydantic accepts any key, so an alias or a stale name would silently change nothing.
        """
        if unknown_names := sorted(set(update or ()) - type(self).model_fields.keys()):
            raise TypeError(f"{type(self).__name__} has no field {unknown_names[0]!r}")
        return super().model_copy(update=update, deep=deep)


class Record(FrozenModel):
    """A JSON file under `results/`."""

    migration_name: ClassVar[str] = ""
    """Selects the record's migration in `store/migrations.py`. Empty if it has none."""
    format_version: int = FORMAT_VERSION

    def save(self, path: Path) -> None:
        """Write the record to `path` as JSON, atomically."""
        write_atomic(path, self.model_dump_json(indent=1) + "\n")


class Settings(FrozenModel):
    """A mapping that a user writes, in which an unknown key is an error."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, data: Any) -> Any:
        """Return `data`, or `{}` if it is None. Raise `ValueError` for an unknown key."""
        for key in data if isinstance(data, Mapping) else ():
            if key not in cls.model_fields:
                raise ValueError(
                    f'unknown key "{key}". {format_suggestion(str(key), cls.model_fields)}'
                )
        return {} if data is None else data

    @classmethod
    def from_mapping(cls, data: object, source: str | Path, root: Path = Path()) -> Self:
        """Validate `data` as this class, resolving its relative paths against `root`.

        Raise `UserError` if it is invalid, prefixed with `source`: the file or option it came from.
        """
        try:
            return cls.model_validate(data, context=root)
        except ValidationError as error:
            raise UserError(f"{source}: {format_validation_error(error)}") from None

    @classmethod
    def from_yaml_file(cls, path: Path) -> Self:
        """Read and validate the YAML file at `path`. Raise `UserError` if it is invalid."""
        return cls.from_mapping(read_yaml(path), path)


def format_validation_error(error: ValidationError) -> str:
    """Return one line that gives the location and the cause of the first failure in `error`."""
    details = error.errors()[0]
    location = ".".join(str(part) for part in details["loc"] if not UNION_TAG.search(str(part)))
    message = _describe_failure(details)
    return f"{location}: {message}" if location else message


def _describe_failure(details: ErrorDetails) -> str:
    """Return what the value should be and what it is, in place of pydantic's message."""
    error_type, value = details["type"], details["input"]
    context = details.get("ctx", {})
    if error_type == "value_error":
        return details["msg"].removeprefix("Value error, ")
    if error_type == "missing":
        return "is missing."
    choices = re.findall(r"'([^']*)'", context["expected"]) if error_type == "literal_error" else []
    if choices and isinstance(value, str):
        return f'unknown value "{value[:MAX_QUOTED_LENGTH]}". {format_suggestion(value, choices)}'
    requirement = REQUIREMENTS.get(error_type) or REQUIREMENTS.get(error_type.partition("_")[0])
    message = f"should {requirement.format(**context)}" if requirement else details["msg"]
    if value is None:
        return f"{message}, but is empty."
    if isinstance(value, str | int | float):
        return f'{message}, not "{str(value)[:MAX_QUOTED_LENGTH]}".'
    return f"{message}."


def read_yaml(path: Path) -> Any:
    """Parse the YAML file at `path`. Raise `UserError` if it is invalid or repeats a key."""
    return parse_yaml(read_text(path), path)


def parse_yaml(text: str, path: Path) -> Any:
    """Parse `text`, from the file `path`. Raise `UserError` if it is invalid or repeats a key."""
    import yaml

    class UniqueKeyLoader(yaml.SafeLoader):
        """A loader that rejects duplicate keys, of which PyYAML would silently keep the last."""

        def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
            """Return the mapping for `node`, or raise `UserError` if it has a duplicate key."""
            seen_keys: set[str] = set()
            for key, _ in node.value:
                if str(key.value) in seen_keys:
                    raise UserError(
                        f'{path}, line {key.start_mark.line + 1}: duplicate key "{key.value}".'
                    )
                seen_keys.add(str(key.value))
            return super().construct_mapping(node, deep)

    try:
        return yaml.load(text, UniqueKeyLoader)
    except yaml.YAMLError as error:
        raise UserError(f"{path}: not valid YAML: {' '.join(str(error).split())}") from None
