"""Write `summary.csv`, `effects.csv` and `runs.csv`. The same runs always give the same bytes."""

import csv
import io
from collections.abc import Iterable, Iterator
from pathlib import Path
from statistics import fmean, stdev

from skillbench.analysis.effects import compute_task_effect
from skillbench.analysis.measures import CHARGED_COST, RunTable
from skillbench.analysis.records import Analysis, Effect, IntervalPair, TaskEffect
from skillbench.files import write_atomic
from skillbench.formatting.columns import ADAPTIVE_COLUMN, CHARGE_COLUMN
from skillbench.grading.scores import Scores
from skillbench.stats import UnknownScore

type Row = dict[str, object]

OVERALL_TASK_NAME = "overall"
UNKNOWN_CELL = "NA"
EFFECT_COLUMNS = [
    *("control", "arm", "task", "measure", "control_runs", "arm_runs", "control_mean", "arm_mean"),
    *("delta", "low", "high", "p", "p_unadjusted", "cohens_d", "d_low", "d_high", "hedges_g"),
    *("band", "note", "test_low", "test_high", "d_test_low", "d_test_high"),
]


def write_tables(scores: Scores, analysis: Analysis, output_directory: Path) -> None:
    """Write `summary.csv`, `effects.csv` and `runs.csv` to `output_directory`."""
    table = RunTable(scores)
    summary_columns = ["task", "condition", "runs"]
    for name in table.measures:
        summary_columns += [f"{name}_mean", f"{name}_sd"]
    run_columns = ["task", "condition", "rep"]
    # `compare` assumes that higher is better in a column named score.
    if not table.outcome.lower_is_better:
        run_columns.append("score")
    run_columns += [*table.measures, "outcome", "findings", "contamination"]
    # Without this column, `compare` takes `cost_usd` to be the charge.
    if table.has_standalone_costs:
        run_columns.append(CHARGE_COLUMN)
    if scores.design.adaptive_reps:
        run_columns.append(ADAPTIVE_COLUMN)
    run_rows = (row | {ADAPTIVE_COLUMN: "true"} for row in _build_run_rows(table))
    for filename, columns, rows in (
        ("summary.csv", summary_columns, _build_summary_rows(table, analysis)),
        ("effects.csv", EFFECT_COLUMNS, _build_effect_rows(table, analysis)),
        ("runs.csv", run_columns, run_rows),
    ):
        _write_csv(output_directory / filename, analysis.notice, columns, rows)


def _build_summary_rows(table: RunTable, analysis: Analysis) -> Iterator[Row]:
    """Yield the mean and SD of every measure for each task and arm, then for each arm overall."""
    for task in table.design.tasks:
        for arm in analysis.arms:
            row: Row = {"task": task, "condition": arm.name}
            for name, measure in table.measures.items():
                values = table.get_values(measure, task, arm.name)
                row["runs"] = len(values)
                row[f"{name}_mean"] = fmean(values) if values else None
                row[f"{name}_sd"] = _compute_sd(values)
                if table.compute_mean_range(measure, [task], arm.name):
                    row[f"{name}_mean"] = row[f"{name}_sd"] = UNKNOWN_CELL
            yield row
    for arm in analysis.arms:
        row = {"task": OVERALL_TASK_NAME, "condition": arm.name, "runs": arm.runs}
        runs = table.list_arm_runs(arm.name)
        for name, measure in table.measures.items():
            row[f"{name}_mean"] = arm.means.get(name)
            row[f"{name}_sd"] = _compute_sd([measure.get_value(run) for run in runs])
            if name in arm.mean_ranges:
                row[f"{name}_mean"] = row[f"{name}_sd"] = UNKNOWN_CELL
        yield row


def _compute_sd(values: list[float]) -> float | None:
    """Compute the sample standard deviation, or return None for fewer than two `values`."""
    return stdev(values) if len(values) > 1 else None


def _build_effect_rows(table: RunTable, analysis: Analysis) -> Iterator[Row]:
    """Yield each comparison's overall and per-task effects as rows of `effects.csv`.

    A pair that cannot be compared gets one row, with the reason in `note`.
    """
    for pair, comparison in zip(table.design.pairs, analysis.comparisons, strict=True):
        pair_cells: Row = {"control": pair.control, "arm": pair.arm}
        primary = comparison.primary
        if primary is None:
            yield pair_cells | {"task": OVERALL_TASK_NAME, "note": comparison.sentence}
            continue
        paired_tasks = [task for task in comparison.tasks if task.control_runs and task.arm_runs]
        overall_cells = pair_cells | {
            "task": OVERALL_TASK_NAME,
            "control_runs": sum(task.control_runs for task in paired_tasks),
            "arm_runs": sum(task.arm_runs for task in paired_tasks),
        }
        yield overall_cells | _flatten_effect(primary) | {"note": comparison.sentence}
        for effect in (*comparison.criteria, *comparison.secondary, *comparison.resources):
            # The outcome has only one row, which has the verdict.
            if effect.measure != primary.measure:
                yield overall_cells | _flatten_effect(effect)
        for task in table.design.tasks:
            for measure in table.measures.values():
                yield pair_cells | _flatten_effect(compute_task_effect(table, measure, pair, task))


def _flatten_effect(effect: Effect | TaskEffect) -> Row:
    """Return the fields of `effect` as a row, with a column for each part of its effect size.

    A figure that depends on an unknown score is "NA".
    """
    row: Row = dict(effect)
    for column, bounds in (
        ("control_mean", effect.control_range),
        ("arm_mean", effect.arm_range),
        ("delta", effect.delta_range),
    ):
        if bounds:
            row[column] = UNKNOWN_CELL
    size = effect.standardised
    if size is None:
        return row | {"band": "undefined"}
    size_bounds = {f"d_{key}": getattr(size, key) for key in IntervalPair.model_fields}
    return row | size_bounds | {"cohens_d": size.d, "hedges_g": size.g, "band": size.band}


def _build_run_rows(table: RunTable) -> Iterator[Row]:
    """Yield a row for each scored run, then for each missing run. Unknown values are "NA"."""
    measures_by_column = table.measures | {CHARGE_COLUMN: CHARGED_COST}
    for run in table.list_arm_runs():
        values: Row = {}
        for name, measure in measures_by_column.items():
            value = measure.get_value_or_unknown(run)
            values[name] = UNKNOWN_CELL if isinstance(value, UnknownScore) else value
        yield {
            "task": run.run.task,
            "condition": run.run.arm,
            "rep": run.run.rep,
            # An empty score makes `compare` reject the arm, as the workflow does.
            "score": None if run.contamination else values[table.outcome.name],
            **values,
            "outcome": run.run.attempt.outcome,
            "findings": "; ".join(finding.check for finding in run.score.findings),
            "contamination": "; ".join(run.contamination),
        }
    for missing_run in sorted(table.scores.missing, key=lambda run: (run.task, run.arm, run.rep)):
        yield {
            "task": missing_run.task,
            "condition": missing_run.arm,
            "rep": missing_run.rep,
            **dict.fromkeys(["score", *measures_by_column], UNKNOWN_CELL),
        }


def _write_csv(path: Path, notice: str, columns: list[str], rows: Iterable[Row]) -> None:
    """Write `rows` to `path` atomically, with the keys in `columns` as the header.

    Other keys are ignored. A non-empty `notice` is repeated in an extra first column of every row.
    """
    # Unlike a comment line, a column keeps the CSV standard and stays with any copied row.
    columns = ["notice", *columns] if notice else columns
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerow(columns)
    for row in rows:
        cells = row | {"notice": notice}
        writer.writerow(_format_cell(cells.get(column)) for column in columns)
    write_atomic(path, buffer.getvalue())


def _format_cell(value: object) -> object:
    """Round a float, or make a string one line that cannot be a formula. Return others as is."""
    if isinstance(value, float):
        # Rounded, because the last digits of a sum depend on the processor.
        return f"{value + 0.0:.8g}"
    if isinstance(value, str):
        value = " ".join(value.split())
        # A spreadsheet would evaluate these as formulas.
        return f"'{value}" if value.startswith(("=", "+", "-", "@")) else value
    return value
