"""Build the JSON from which the page's script lists runs and recomputes every figure."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

from skillbench.analysis.measures import SOUNDNESS, Measure
from skillbench.report.figures import FigureFormatter, Range
from skillbench.report.runs import RunCatalog


def list_columns(catalog: RunCatalog, figures: FigureFormatter) -> list[Measure]:
    """List the measures of the run list: soundness, the outcome, then the others."""
    names = dict.fromkeys([SOUNDNESS.name, catalog.table.outcome.name, *figures.measures])
    return [figures.measures[name] for name in names]


def build_page_data(catalog: RunCatalog, figures: FigureFormatter) -> dict[str, Any]:
    """Return `measures`, `tags` and `runs`.

    A run's `tags` and `faults` are indices into the top-level `tags`. It has one of `values` for
    each measure: a number, `[low, high]` if that is unknown, or null if the measure does not apply.
    """
    columns = list_columns(catalog, figures)
    tag_indices: dict[str, int] = {}

    def encode_tags(tags: Iterable[str]) -> list[int]:
        return [tag_indices.setdefault(tag, len(tag_indices)) for tag in tags]

    runs = [
        {
            "index": run.index,
            "id": run.id,
            "task": run.task,
            "arm": run.arm,
            "rep": run.rep,
            "values": [
                _encode_range(figures.get_run_range(run.scored_run, column.name))
                for column in columns
            ],
            "tags": encode_tags(run.tags),
            "faults": encode_tags(run.faults),
        }
        for run in catalog.runs
    ]
    return {
        "measures": [_serialize_measure(column, figures) for column in columns],
        "tags": list(tag_indices),
        "runs": runs,
    }


def _encode_range(bounds: Range | None) -> float | Sequence[float] | None:
    return bounds[0] if bounds and bounds[0] == bounds[1] else bounds


def _serialize_measure(measure: Measure, figures: FigureFormatter) -> dict[str, object]:
    """Return the properties of `measure` that the script reads. An infinite `max` is null."""
    unit_format = figures.formats[measure.name]
    return {
        "name": measure.name,
        "label": measure.label,
        "role": measure.role,
        "min": measure.scale[0],
        "max": measure.scale[1] if math.isfinite(measure.scale[1]) else None,
        "decimalCount": unit_format.decimal_count,
        "prefix": unit_format.prefix,
        "suffix": unit_format.suffix,
        "factor": unit_format.factor,
    }
