"""Parse promptfoo's results, from JSON or JSON Lines."""

import re
from pathlib import Path

from skillbench.compare.arms import REPLAYED_ERROR, ColumnNames, InputRun, RunContext, RunSource
from skillbench.compare.readers.failures import get_infrastructure_error
from skillbench.compare.readers.json_records import (
    JsonObject,
    apply_column_overrides,
    convert_to_name,
    disambiguate_names,
    get_field,
    omit_keys,
)

# The value of `failureReason` for an error, as opposed to a failed assertion.
ERROR_FAILURE_REASON = 2
# promptfoo reports an assertion that raised as one that failed, with one of these prefixes.
ASSERTION_CRASH_PATTERN = (
    r"(?:(?:Error running (?:Python|Ruby) script|(?:Python|Ruby) code execution failed"
    r"|Custom function threw error|Invalid regex pattern|Webhook error|Moderation API error): )+"
)
# Exceptions with which an assertion rejects a wrong reply.
WRONG_REPLY_PATTERN = r"AssertionError|JSONDecodeError|JSON::ParserError|\bat JSON\.parse\b"
# Exceptions that either a reply of the wrong shape or a bug in the assertion can cause.
DATA_ERROR_PATTERN = r"\b(Key|Index|Type|Value|Attribute|ZeroDivision|NoMethod|Validation)Error\b"


def parse_promptfoo_rows(
    path: Path, rows: list[JsonObject], columns: ColumnNames, document: JsonObject | None = None
) -> RunSource:
    """Parse promptfoo's result `rows`, which were read from `path`. Each test case is a task.

    An arm's name has whichever of the provider and the prompt label differ between rows, or the
    provider if neither does. `columns` names row fields that override the task, arm, rep and score.
    `document` is the whole output, with the configuration, which JSON Lines lacks.
    """
    providers = [row["provider"].get("label") or row["provider"]["id"] for row in rows]
    prompts = [row["prompt"]["label"] for row in rows]
    varying_labels = [labels for labels in (providers, prompts) if len(set(labels)) > 1]
    task_entries = []
    arm_entries = []
    for row, *labels in zip(rows, *(varying_labels or [providers]), strict=True):
        # Each rep has a different `testIdx`, so a test is identified by its content.
        test_case = row["testCase"]
        variables = convert_to_name(test_case.get("vars") or None)
        title = f"{test_case.get('description') or ''} {variables}"
        task_entries.append((title.strip() or "test", {"assert": test_case.get("assert")}))
        arm_entries.append((": ".join(labels), {"promptIdx": row["promptIdx"]}))
    tasks = disambiguate_names(task_entries)
    arms = disambiguate_names(arm_entries)
    # These assertions ran to completion on some reply, so they are not simply broken.
    working_assertions = {
        _get_assertion_key(component)
        for row in rows
        for component in _list_components(row)
        if not re.match(ASSERTION_CRASH_PATTERN, component.get("reason") or "")
    }
    column_settings = {
        index: _get_column_settings(row, document)
        for index, row in {row["promptIdx"]: row for row in rows}.items()
    }
    records = []
    for row, task, arm in zip(rows, tasks, arms, strict=True):
        error = _find_error(row, working_assertions)
        test_settings = omit_keys(row["testCase"], "description", "metadata")
        if "file://" in task:
            # The variables hold only a path, and the file's content is in the rendered prompt.
            test_settings["prompt.rendered"] = row["prompt"].get("raw")
        context = RunContext(settings=column_settings[row["promptIdx"]] | test_settings)
        run = InputRun(f"test {task!r}", task, arm, None, row["score"], error, context=context)
        records.append((run, row))
    return RunSource(path, list(apply_column_overrides(path, records, columns)), allows_graded=True)


def _find_error(row: JsonObject, working_assertions: set[str]) -> str:
    """Return the reason why the score of `row` is missing, or "" if it is valid.

    An assertion that raised counts as failed only if the reply caused the exception. For an
    ambiguous exception, that requires its key to be in `working_assertions`.
    """
    if get_field(row, "response.cached"):
        return f"{REPLAYED_ERROR}: run promptfoo with --no-cache"
    for component in _list_components(row):
        reason: str = component.get("reason") or ""
        if get_field(component, "metadata.graderError"):
            return reason or "grader error"
        crash = re.match(ASSERTION_CRASH_PATTERN, reason)
        if not crash or re.search(WRONG_REPLY_PATTERN, reason):
            continue
        is_working = _get_assertion_key(component) in working_assertions
        if not (is_working and re.search(DATA_ERROR_PATTERN, reason)):
            return "assertion raised " + reason[crash.end() :].partition("\n")[0]
    # In a graded row, `error` is normally the reason why an assertion failed.
    if row.get("gradingResult") and row.get("failureReason") != ERROR_FAILURE_REASON:
        return ""
    return get_infrastructure_error(row.get("error") or "")


def _list_components(row: JsonObject) -> list[JsonObject]:
    """List the result of each assertion of `row`, without the sets that only aggregate others."""
    components = (row.get("gradingResult") or {}).get("componentResults") or []
    return [component for component in components if not component.get("componentResults")]


def _get_assertion_key(component: JsonObject) -> str:
    """Return a string that identifies the code of the assertion whose result is `component`."""
    assertion = component.get("assertion") or {}
    return f"{assertion.get('type')} {assertion.get('value')}"


def _get_column_settings(row: JsonObject, document: JsonObject | None) -> JsonObject:
    """Return the settings that `row` shares with all rows of its provider and prompt."""
    provider = row["provider"]
    entries = get_field(document, "config.providers")
    configs = [
        entry.get("config")
        for entry in (entries if isinstance(entries, list) else [])
        if isinstance(entry, dict)
        and (entry.get("label") or entry.get("id")) == (provider.get("label") or provider["id"])
    ]
    template = get_field(document, f"results.prompts.{row['promptIdx']}.raw")
    return {
        "provider": provider["id"],
        # Several entries match if providers without labels share an id.
        "provider.config": configs[0] if len(configs) == 1 else provider.get("config"),
        "prompt": template or row["prompt"]["label"],
        "prompt.config": row["prompt"].get("config"),
        "timeoutMs": get_field(document, "config.evaluateOptions.timeoutMs"),
        "promptfooVersion": get_field(document, "metadata.promptfooVersion"),
    }
