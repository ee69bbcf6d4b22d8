"""Find what differs between two arms besides their scores: questions and settings."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby, takewhile
from typing import Any

from skillbench.compare.arms import ArmScores, RunContext
from skillbench.compare.quoting import quote_value
from skillbench.errors import UserError

MAX_VALUE_COUNT = 3
MAX_VALUE_LENGTH = 60
# How many characters of a long common prefix are shown before the first difference.
PREFIX_TAIL_LENGTH = 15
UNSET_VALUE = "(not set)"
HIDDEN_VALUE = "(hidden)"
# Results are pasted into pull requests, so a value that may hold a credential is not shown. This is
# matched against "name=value".
SECRET_PATTERN = (
    r"(?i)(key|token|secret|password|credentials?|authorization)\\?[\"']?\s*[=:]"
    r"|^[^=]*\b(env|\w*headers)\.|://[^/\s]*@"
)


def check_same_questions(arm_a: ArmScores, arm_b: ArmScores) -> None:
    """Raise UserError if the runs of one task, in `arm_a` and `arm_b`, have different questions."""
    conflicts = {}
    for task, contexts in arm_a.contexts.items():
        all_contexts = (*contexts, *arm_b.contexts.get(task, ()))
        questions = dict.fromkeys(context.question for context in all_contexts if context.question)
        if len(questions) > 1:
            conflicts[task] = list(questions)[:2]
    if conflicts:
        task, pair = next(iter(conflicts.items()))
        first, second = (quote_value(_abbreviate_value(question, pair)) for question in pair)
        raise UserError(
            f"Different questions share an id in {len(conflicts):,} of {len(arm_a.scores):,} "
            f"tasks: {quote_value(task)} is both {first} and {second}. Give each question its own "
            "id, the same in both arms."
        )


def list_differences(arm_a: ArmScores, arm_b: ArmScores) -> list[dict[str, Any]]:
    """Return the `differences` of the JSON result: each setting that differs on a common task.

    An entry has the `setting`, the first few values in `a` and in `b` as abbreviated text, and
    `n_tasks`, the number of tasks on which it differs.
    """
    pairs_by_setting: dict[str, list[tuple[list[str], list[str]]]] = {}
    for task, contexts_a in arm_a.contexts.items():
        if not (contexts_b := arm_b.contexts.get(task)):
            continue
        settings_a, settings_b = map(_list_distinct_settings, (contexts_a, contexts_b))
        if settings_a == settings_b:
            continue
        runs_a = [dict(_flatten_settings(settings)) for settings in settings_a]
        runs_b = [dict(_flatten_settings(settings)) for settings in settings_b]
        for name in dict.fromkeys(name for run in (*runs_a, *runs_b) for name in run):
            values_a = sorted({run.get(name, UNSET_VALUE) for run in runs_a})
            values_b = sorted({run.get(name, UNSET_VALUE) for run in runs_b})
            if values_a != values_b:
                pairs_by_setting.setdefault(name, []).append((values_a, values_b))
    return [
        {
            "setting": name,
            "a": _list_shown_values(name, pairs),
            "b": _list_shown_values(name, [(b, a) for a, b in pairs]),
            "n_tasks": len(pairs),
        }
        for name, pairs in pairs_by_setting.items()
    ]


def _list_distinct_settings(contexts: list[RunContext]) -> list[Mapping[str, object]]:
    """List the settings of `contexts`, without consecutive duplicates."""
    return [settings for settings, _ in groupby(context.settings for context in contexts)]


def _flatten_settings(
    settings: Mapping[str, object], prefix: str = ""
) -> Iterator[tuple[str, str]]:
    """Yield (dotted name, text) for each value in the nested `settings`.

    Null and empty values are omitted, since a tool's versions differ in whether they write them.
    """
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from _flatten_settings(value, f"{prefix}{key}.")
        elif value not in (None, "", []):
            yield f"{prefix}{key}", _format_value(value)


def _format_value(value: object) -> str:
    """Return a string unchanged, and another `value` as JSON in which 1.0 equals 1."""
    if isinstance(value, str):
        return value
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return json.dumps(value, ensure_ascii=False, sort_keys=True, default=str)


def _list_shown_values(name: str, pairs: Iterable[tuple[list[str], list[str]]]) -> list[str]:
    """List the first distinct values of the setting `name`, abbreviated, then "..." if more exist.

    Each of `pairs` holds one task's values in the arm to show, and in the other arm.
    """
    shown_values: dict[str, None] = {}
    for values, other_values in pairs:
        for value in values:
            is_secret = value != UNSET_VALUE and re.search(SECRET_PATTERN, f"{name}={value}")
            text = HIDDEN_VALUE if is_secret else _abbreviate_value(value, values + other_values)
            shown_values[text] = None
            if len(shown_values) > MAX_VALUE_COUNT:
                return [*list(shown_values)[:MAX_VALUE_COUNT], "..."]
    return list(shown_values)


def _abbreviate_value(value: str, all_values: list[str]) -> str:
    """Return `value`, or if it is long, the part at which `all_values` begin to differ."""
    if len(value) <= MAX_VALUE_LENGTH:
        return value
    columns = zip(*all_values, strict=False)
    prefix_length = len(list(takewhile(lambda characters: len(set(characters)) == 1, columns)))
    start = max(0, prefix_length - PREFIX_TAIL_LENGTH)
    end = start + MAX_VALUE_LENGTH
    return ("..." if start else "") + value[start:end] + ("..." if end < len(value) else "")
