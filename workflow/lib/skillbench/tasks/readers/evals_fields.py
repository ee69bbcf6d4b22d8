"""Read the fields of an `evals.json` entry, under any of the keys that authors use for them."""

import json
import re
from difflib import get_close_matches
from typing import Any

from skillbench.errors import UserError
from skillbench.tasks.expectations import (
    ExactCheck,
    Expectation,
    FileExistsCheck,
    RegexCheck,
    find_pattern_error,
)

type JsonObject = dict[str, Any]

# The accepted keys of each field, starting with skill-creator's.
NAME_KEYS = ("name", "eval_name")
PROMPT_KEYS = ("prompt", "query", "input", "user_prompt", "question", "task")
EXPECTATION_KEYS = (
    "expectations",
    "assertions",
    "expected_behavior",
    "expected_behaviors",
    "criteria",
)
EXPECTED_OUTPUT_KEYS = ("expected_output", "expected", "expected_outcome", "ground_truth")
STATEMENT_TEXT_KEYS = (
    "text",
    "description",
    "assertion",
    "expectation",
    "check",
    "criterion",
    "criteria",
)
# Misspelling one of these keys would silently change the scores.
SPELL_CHECKED_KEYS = ("expectations", "assertions", "expected_output", "files")
# A key at least this similar to one of them is a typo, rather than a custom field.
MIN_TYPO_SIMILARITY = 0.88
# Beside a statement's text, only these keys affect its meaning. The others are labels, or notes
# such as which mistake the skill prevents.
CHECK_PARAMETER_KEY = re.compile(
    "type|value|pattern|regex|expected|path|file|keyword|min|max|count|contain|negat"
)
TEXT_OPERATOR_TYPE = re.compile("not|absen|forbid|contain|regex")


def get_first_value(entry: JsonObject, keys: tuple[str, ...]) -> Any:
    """Return the first truthy value that `entry` has for one of `keys`, or None."""
    return next((entry[key] for key in keys if entry.get(key)), None)


def reject_misspelled_keys(entry: JsonObject, location: str) -> None:
    """Raise `UserError`, prefixed by `location`, if `entry` has a typo of `SPELL_CHECKED_KEYS`."""
    for key in entry.keys() - {*EXPECTATION_KEYS, *EXPECTED_OUTPUT_KEYS, "files"}:
        matches = get_close_matches(
            key.lower(), SPELL_CHECKED_KEYS, n=1, cutoff=MIN_TYPO_SIMILARITY
        )
        if matches:
            raise UserError(
                f'{location}: the key "{key}" would be ignored. Did you mean "{matches[0]}"?'
            )


def parse_expectations(value: Any) -> list[Expectation]:
    """Flatten the JSON `value` of an expectations field, omitting empty statements."""
    if isinstance(value, list):
        return [expectation for item in value for expectation in parse_expectations(item)]
    if isinstance(value, dict):
        return _parse_expectation_object(value)
    text = "" if value is None else str(value).strip()
    return [Expectation(text=text)] if text else []


def parse_text(value: Any) -> str:
    """Return the statements in the JSON `value`, one on each line."""
    return "\n".join(expectation.text for expectation in parse_expectations(value))


def _parse_expectation_object(fields: JsonObject) -> list[Expectation]:
    """Return the expectations in `fields`, a JSON object in an expectations field.

    An object whose values are all lists gives "key: statement" for each item. Any other gives at
    most one: all its texts, or else its name, followed by its check parameters as JSON.
    """
    texts = [fields[key].strip() for key in STATEMENT_TEXT_KEYS if isinstance(fields.get(key), str)]
    if texts:
        text = ": ".join(dict.fromkeys(filter(None, texts)))
        parameters = {key: fields[key] for key in fields if CHECK_PARAMETER_KEY.search(key)}
    elif all(isinstance(value, list) for value in fields.values()):
        return [
            Expectation(text=f"{group}: {expectation.text}")
            for group, items in fields.items()
            for expectation in parse_expectations(items)
        ]
    else:
        text = str(fields.get("name") or "")
        parameters = {key: fields[key] for key in fields if key not in ("id", "name")}
    # Without a pattern or a value, `type` is only a category, unless it is an operator on the text.
    if parameters.keys() == {"type"} and not TEXT_OPERATOR_TYPE.search(str(parameters["type"])):
        parameters = {}
    if parameters:
        text += f" {json.dumps(parameters, ensure_ascii=False)}"
    check = _parse_exact_check(fields)
    return [Expectation(text=text.strip(), check=check)] if text.strip() else []


def _parse_exact_check(fields: JsonObject) -> ExactCheck | None:
    """Return the check that the expectation `fields` defines completely, or None.

    The format has no standard for these, so an object with any other key is left to the judge.
    """
    parameters = {key: fields[key] for key in fields.keys() - {"id", "name", *STATEMENT_TEXT_KEYS}}
    match parameters:
        case {"type": "file_exists", "path": str(path), **others} if not others:
            is_in_workspace = not re.match(r"[/~$]|.*[<{]", path) and not path.endswith("/")
            if is_in_workspace:
                return FileExistsCheck(path=path.removeprefix("./"), scope="workspace")
        case {"type": "regex", "pattern": str(pattern), **others} | {
            "type": "regex",
            "value": str(pattern),
            **others,
        } if others.keys() <= {"flags"}:
            flags = str(others.get("flags", "m"))
            if not find_pattern_error(pattern, flags):
                return RegexCheck(pattern=pattern, flags=flags, target="work")
    return None
