"""Parse a JSON file of evals, and derive its entries' task ids, for every kind of eval in one."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from skillbench.errors import UserError
from skillbench.files import read_text
from skillbench.skills.skill import get_front_matter_field
from skillbench.tasks.readers.base import ReadContext
from skillbench.tasks.readers.evals_fields import (
    NAME_KEYS,
    PROMPT_KEYS,
    JsonObject,
    get_first_value,
)
from skillbench.tasks.readers.evals_inputs import get_skill_directory
from skillbench.text import slugify

MAX_EVALS_BYTES = 10_000_000
MAX_TITLE_CHARACTERS = 60
EVAL_LIST_KEYS = ("evals", "test_cases", "cases", "tests", "scenarios", "queries", "trigger_evals")
ID_KEYS = ("id", "eval_id")
# In trigger evals, the key of a list of prompts, or the value of an eval's "expected".
SHOULD_TRIGGER_BY_LABEL = {"should_trigger": True, "should_not_trigger": False}


@dataclass(frozen=True)
class EvalEntry:
    """One eval in the file `path`."""

    path: Path
    fields: JsonObject
    task_id: str
    location: str
    """The file and the eval's label, as the prefix of an error message."""

    def get_prompt(self) -> str:
        """Return the prompt. Raise `UserError` unless it is one non-empty string."""
        prompt = get_first_value(self.fields, PROMPT_KEYS)
        if not isinstance(prompt, str) or not prompt.strip():
            raise UserError(
                f'{self.location}: "prompt" must be one message, as a non-empty string.'
            )
        return prompt.strip()

    def get_title(self) -> str:
        """Return the start of the eval's name, or else of its prompt, on one line."""
        title = get_first_value(self.fields, (*NAME_KEYS, "title")) or self.get_prompt()
        return " ".join(str(title).split())[:MAX_TITLE_CHARACTERS]


@dataclass(frozen=True)
class EvalsFile:
    """The evals in the JSON file `path`."""

    path: Path
    skill_name: str
    """The name that the file declares, or ""."""
    entries: list[JsonObject]

    @classmethod
    def from_path(cls, path: Path) -> EvalsFile:
        """Parse a JSON list of evals, an object with such a list, or one eval.

        Raise `UserError` for anything else.
        """
        document = _parse_json(path)
        if not isinstance(document, dict):
            document = {"evals": document}
        entries = get_first_value(document, EVAL_LIST_KEYS)
        if entries is None and get_first_value(document, PROMPT_KEYS):
            entries = [document]
        elif entries is None:
            entries = list(_iterate_trigger_lists(document)) or None
        if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
            raise UserError(f'{path}: expected a list of "evals", each with a "prompt".')
        return cls(path, str(get_first_value(document, ("skill_name", "skill")) or ""), entries)

    @property
    def id_prefix(self) -> str:
        """The start of each task id: the skill's name or, if that is not ASCII, its directory's."""
        return slugify(self.skill_name) or slugify(get_skill_directory(self.path).name) or "eval"

    def list_skill_names(self) -> tuple[str, ...]:
        """Return the slugs of the declared name, and of the names of the skill beside the file."""
        names = [self.skill_name]
        directory = get_skill_directory(self.path)
        with suppress(UserError):
            text = read_text(directory / "SKILL.md")
            names += [get_front_matter_field(text, "name") or "", directory.name]
        return tuple(dict.fromkeys(filter(None, map(slugify, names))))

    def iterate_entries(self, id_prefix: str, context: ReadContext) -> Iterator[EvalEntry]:
        """Yield each eval with a unique task id, and add its aliases to `context`."""
        task_ids = set()
        for position, fields in enumerate(self.entries, 1):
            labels = [
                _format_label(fields[key])
                for key in (*ID_KEYS, *NAME_KEYS)
                if fields.get(key) not in (None, "")
            ]
            label = labels[0] if labels else str(position)
            task_id = f"{id_prefix}-{slugify(label).removeprefix(f'{id_prefix}-') or position}"
            while task_id in task_ids:
                task_id += f"-{position}"
            task_ids.add(task_id)
            context.aliases[task_id] = tuple(labels) or (label,)
            yield EvalEntry(self.path, fields, task_id, f"{self.path}, eval {label}")


def _parse_json(path: Path) -> Any:
    """Return the JSON value in `path`. Raise `UserError` with the cause if it is invalid."""
    text = read_text(path, MAX_EVALS_BYTES)
    if not text.strip():
        raise UserError(f"{path}: the file is empty.")
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        cause = str(error)
        if text.startswith("```", error.pos):
            cause = f"line {error.lineno} has a Markdown code fence. Remove it"
        elif text.startswith(("//", "/*", "#"), error.pos):
            cause = f"line {error.lineno} has a comment, which JSON does not allow"
        raise UserError(f"{path}: not valid JSON: {cause}.") from None
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path}: not valid JSON: {error}.") from None


def _iterate_trigger_lists(document: JsonObject) -> Iterator[JsonObject]:
    """Yield an entry for each prompt in the lists `should_trigger` and `should_not_trigger`."""
    for key, should_trigger in SHOULD_TRIGGER_BY_LABEL.items():
        items = document.get(key)
        for item in items if isinstance(items, list) else ():
            fields = item if isinstance(item, dict) else {"query": item}
            yield fields | {"should_trigger": should_trigger}


def _format_label(value: Any) -> str:
    """Return an eval's id or name as text, with 1.0 as "1"."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
