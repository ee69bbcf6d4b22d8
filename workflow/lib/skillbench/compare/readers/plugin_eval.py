"""Parse the JSON output of `claude plugin eval`."""

from pathlib import Path

from skillbench.compare.arms import ColumnNames, InputRun, RunContext, RunSource
from skillbench.compare.readers.failures import get_infrastructure_error
from skillbench.compare.readers.json_records import (
    JsonObject,
    apply_column_overrides,
    convert_to_name,
    disambiguate_names,
    omit_keys,
)

JUDGE_FAILURE_PREFIX = "grader threw: judge call failed"
# These are results, or do not affect a run's score.
IGNORED_CASE_KEYS = ("name", "dir", "promptMarkdown", "runsPerCase", "arms", "aggregates")
IGNORED_SUITE_KEYS = ("root", "concurrency", "threshold")


def parse_plugin_eval(path: Path, document: JsonObject, columns: ColumnNames) -> RunSource:
    """Parse `document`, the JSON output of `claude plugin eval` that was read from `path`.

    Each case is a task, and the default arm is the one named "with". `columns` names fields of a
    run's record that override its task, arm, rep and score.
    """
    cases = document["cases"]
    tasks = disambiguate_names([(case["name"], {"dir": case.get("dir")}) for case in cases])
    settings = {
        "claudeVersion": document.get("claudeVersion"),
        "suite": omit_keys(document.get("suite"), *IGNORED_SUITE_KEYS),
    }
    records = []
    for case, task in zip(cases, tasks, strict=True):
        case_settings = omit_keys(case, *IGNORED_CASE_KEYS)
        context = RunContext(convert_to_name(case.get("promptMarkdown")), settings | case_settings)
        for arm, arm_records in case["arms"].items():
            for record in arm_records or []:
                error = _find_judge_failure(record)
                if record.get("skippedPaidGraders"):
                    error = "graders skipped at the cost ceiling"
                elif record.get("error") and not record.get("aborted"):
                    error = get_infrastructure_error(record["error"]) or error
                    # A killed run does not report its cost, so a cost of 0 means unknown.
                    record["costUsd"] = record.get("costUsd") or None
                run = InputRun(
                    f"case {task!r}", task, arm, None, record["score"], error, context=context
                )
                records.append((run, record))
    return RunSource(
        path,
        list(apply_column_overrides(path, records, columns)),
        allows_graded=True,
        interrupted_rep_count=1 if document.get("partial") else 0,
        default_arm="with",
    )


def _find_judge_failure(record: JsonObject) -> str:
    """Return the message of the first failed judge call in a `plugin eval` run, or ""."""
    explanations = (grader.get("explanation") or "" for grader in record.get("graders", []))
    return next((text for text in explanations if text.startswith(JUDGE_FAILURE_PREFIX)), "")
