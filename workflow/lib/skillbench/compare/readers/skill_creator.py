"""Parse the `benchmark.json` of Anthropic's skill-creator."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from skillbench.compare.arms import ColumnNames, InputRun, RunContext, RunSource, normalize_name
from skillbench.compare.readers.json_records import (
    JsonObject,
    apply_column_overrides,
    convert_to_name,
    get_field,
)
from skillbench.errors import UserError

DEFAULT_ARM = "with_skill"
ARM_NAME_PATTERN = r"\w*(with|without|no|old|new)[_-]skill|baseline"
METADATA_SETTINGS = ("skill_name", "executor_model", "analyzer_model", "grader_model")
# skill-creator writes 0 for these if it has no measurement.
MEASUREMENT_FIELDS = ("time_seconds", "tokens")


def parse_benchmark(
    path: Path, document: JsonObject, columns: ColumnNames, arm_names: Sequence[str]
) -> RunSource:
    """Parse `document`, which was read from `path`. An eval is a task, and a configuration an arm.

    `columns` names fields of a run, or of its `result`, that override its task, arm, rep and score.
    `arm_names` are the arms to compare, if both are in this file. Raise UserError if `document`
    lists no runs.
    """
    rows = document.get("runs")
    if not isinstance(rows, list):
        rows = list(_iter_nested_rows(document, {}))
    if not rows:
        raise UserError(
            f'{path}: "runs" is absent or empty. skill-creator\'s aggregate_benchmark.py fills it '
            "from each eval-*/CONFIGURATION/run-*/grading.json. For another layout, write a "
            "table with the columns task, condition and score."
        )
    settings = {name: get_field(document, f"metadata.{name}") for name in METADATA_SETTINGS}
    records = [_parse_run(f"run {number}", row, settings) for number, row in enumerate(rows, 1)]
    columns = columns._replace(arm=columns.arm or "configuration")
    runs = list(apply_column_overrides(path, records, columns))
    return RunSource(
        path,
        [*runs, *_iter_omitted_runs(runs, arm_names)],
        allows_graded=True,
        default_arm=DEFAULT_ARM if any(run.arm == DEFAULT_ARM for run in runs) else "",
    )


def _iter_nested_rows(node: object, inherited_fields: JsonObject) -> Iterator[JsonObject]:
    """Yield an item of `runs` for each pass rate in `node` that lies under an eval and an arm.

    A model often writes the file itself, and nests the evals in the arms or the arms in the evals.
    `inherited_fields` holds the eval and the arm that the ancestors of `node` name.
    """
    if isinstance(node, list):
        for child in node:
            yield from _iter_nested_rows(child, inherited_fields)
    if not isinstance(node, dict):
        return
    fields = inherited_fields | {key: node[key] for key in ("eval_id", "eval_name") if key in node}
    if re.fullmatch(ARM_NAME_PATTERN, str(node.get("name"))):
        fields["configuration"] = node["name"]
    has_eval = "eval_id" in fields or "eval_name" in fields
    if has_eval and "configuration" in fields and "pass_rate" in node:
        # With a default run number, results of several iterations are refused as duplicates.
        yield {"run_number": 1} | node | fields
        return
    for key, child in node.items():
        arm_field = {"configuration": key} if re.fullmatch(ARM_NAME_PATTERN, key) else {}
        yield from _iter_nested_rows(child, fields | arm_field)


def _parse_run(location: str, row: JsonObject, settings: JsonObject) -> tuple[InputRun, JsonObject]:
    """Return the run of `row`, without its arm, and the record whose fields `--score` can name."""
    # A file that a model wrote may keep the key `summary` of grading.json, or no nesting.
    result = row.get("result") or row.get("summary") or row
    result.update({name: None for name in MEASUREMENT_FIELDS if result.get(name) == 0})
    expectations = [entry for entry in row.get("expectations") or () if isinstance(entry, dict)]
    pass_rate = _get_pass_rate(result, [entry.get("passed") for entry in expectations])
    result["pass_rate"] = pass_rate
    name = convert_to_name(row.get("eval_name"))
    expectation_texts = sorted(convert_to_name(entry.get("text")) for entry in expectations)
    run = InputRun(
        location,
        task=convert_to_name(row.get("eval_id")) or name,
        arm="",
        rep=convert_to_name(row.get("run_number")) or None,
        score=pass_rate,
        error="no graded expectations" if pass_rate is None else "",
        context=RunContext(name, settings | {"expectations": expectation_texts}),
    )
    return run, row | result


def _get_pass_rate(result: JsonObject, marks: list[object]) -> object:
    """Return the pass rate in `result`, or else compute it from its counts or from `marks`.

    Return None if nothing was graded. skill-creator writes a rate of 0 with a total of 0 if the
    grader wrote no summary.
    """
    total = result.get("total")
    if result.get("pass_rate") is not None and (total != 0 or result["pass_rate"]):
        return result["pass_rate"]
    if total and result.get("passed") is not None:
        return result["passed"] / total
    if marks and all(isinstance(mark, bool) for mark in marks):
        return marks.count(True) / len(marks)
    return None


def _iter_omitted_runs(runs: list[InputRun], arm_names: Sequence[str]) -> Iterator[InputRun]:
    """Yield a missing run for each that skill-creator omitted because it has no grading.json.

    `runs_per_configuration` is always 3 in its script's output, so the count is inferred: an arm in
    `arm_names` is expected to have as many runs of an eval as the other, up to its own maximum.
    """
    requested_names = set(map(normalize_name, arm_names))
    counts_by_arm: dict[str, Counter[str]] = {}
    max_counts: Counter[str] = Counter()
    for run in runs:
        if normalize_name(run.arm) in requested_names:
            counts = counts_by_arm.setdefault(run.arm, Counter())
            counts[run.task] += 1
            max_counts[run.task] = max(max_counts[run.task], counts[run.task])
    for arm, counts in counts_by_arm.items():
        rep_count = max(counts.values())
        for task, max_count in max_counts.items():
            missing_run = InputRun("an omitted run", task, arm, None, None, "not in the file")
            yield from [missing_run] * (min(max_count, rep_count) - counts[task])
