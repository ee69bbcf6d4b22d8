"""Diagnose a `results.nc` with ArviZ. No code of the submission runs in this process.

Usage: diagnose RESULTS_PATH INCLUDE_OBSERVED [ANSWER_NAME...]. Writes `diagnosis.json`, whose keys
are the JSON keys of `Measurement`.
"""

import json
import math
import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from .results_file import BLOCK_VALUE_COUNT, ResultsFile, SampledVariable, UnusableResultsError
from .screening import TAIL_PROBABILITIES, PosteriorScan

DIVERGENT_ENERGY_ERROR = 1000
MAX_ANSWER_ELEMENT_COUNT = 1000
WINSORIZED_FRACTION = 0.01
# The square of a much larger value overflows.
MAX_ANSWER_MAGNITUDE = 1e150
# From this R-hat on, the worst parameter is chosen by R-hat instead of by ESS.
HIGH_R_HAT = 1.01
MAX_TRACE_CHAIN_COUNT = 8
MAX_TRACE_DRAW_COUNT = 100


def diagnose_results(results: ResultsFile, array_stats: Any) -> dict[str, Any]:
    """Return the "diagnostics" and "contents" of a measurement, using ArviZ's `array_stats`.

    Raise UnusableResultsError if no posterior variable has finite draws.
    """
    scan = PosteriorScan(results)
    if not scan.rankings[0] and not scan.constant_variables:
        raise UnusableResultsError("has no posterior variable whose draws are finite")
    chain_count, draw_count = results.sample_shape
    draws_by_label = {
        element.label: element.values for ranking in scan.rankings for element in ranking
    }

    def find_worst_element(
        select: Any, statistic: Any, **options: Any
    ) -> tuple[float | None, str | None]:
        """Return the worst value of `statistic` over the ranked elements, and that element's label.

        `select` is `min` or `max`, and `options` are passed to `statistic`. NaN is ignored, and the
        result is (None, None) if no value remains.
        """
        pairs = [
            (float(statistic(draws, **options)), label) for label, draws in draws_by_label.items()
        ]
        defined_pairs = [pair for pair in pairs if not math.isnan(pair[0])]
        return select(defined_pairs) if defined_pairs else (None, None)

    r_hat, r_hat_label = find_worst_element(max, array_stats.rhat)
    ess_bulk, bulk_label = find_worst_element(min, array_stats.ess, method="bulk")
    ess_tail, tail_label = find_worst_element(
        min, array_stats.ess, method="tail", prob=TAIL_PROBABILITIES
    )
    ess_label = tail_label if (ess_tail or math.inf) < (ess_bulk or math.inf) else bulk_label
    worst_label = r_hat_label if r_hat is not None and r_hat >= HIGH_R_HAT else ess_label
    worst_trace = []
    if worst_label:
        indices = np.linspace(0, draw_count - 1, min(draw_count, MAX_TRACE_DRAW_COUNT)).astype(int)
        worst_trace = [
            [float(f"{value:.6g}") for value in chain]
            for chain in draws_by_label[worst_label][:MAX_TRACE_CHAIN_COUNT, indices]
        ]

    return {
        "diagnostics": {
            "chains": chain_count,
            "draws": draw_count,
            "r_hat": r_hat,
            "ess_bulk": ess_bulk,
            "ess_tail": ess_tail,
            "divergences": count_divergences(results),
            "worst_parameter": worst_label,
            "worst_trace": worst_trace,
        },
        "contents": {
            "groups": results.group_names,
            "statistics": sorted(results.sampler_statistics),
            "libraries": {
                name: version for name, version in results.library_versions.items() if name
            },
            "constant": scan.constant_variables,
            "not_finite": scan.non_finite_variables,
            "all_constant": not draws_by_label,
            "copied_chains": scan.has_copied_chains and bool(draws_by_label),
        },
    }


def count_divergences(results: ResultsFile) -> int | None:
    """Count the divergent draws. Return None if the file has no `diverging` statistic."""
    flags = results.sampler_statistics.get("diverging")
    if flags is None:
        return None
    is_divergent = flags.read_values().astype(bool)
    # The sampler's own definition of a divergence, so that clearing the flags hides none.
    energy_errors = results.sampler_statistics.get("max_energy_error")
    if energy_errors and energy_errors.dataset.shape == flags.dataset.shape:
        is_divergent |= energy_errors.read_values() > DIVERGENT_ENERGY_ERROR
    return int(is_divergent.reshape(math.prod(flags.sample_shape), -1).any(axis=1).sum())


def summarize_answer(variable: SampledVariable) -> dict[str, Any]:
    """Return the JSON of an `AnswerSummary`: only the shape if too large or not finite.

    The draws are winsorized, because a few outliers of a ratio would otherwise determine its SD.
    """
    summary = {"shape": [length for length in variable.draw_shape if length > 1]}
    element_count = math.prod(variable.draw_shape)
    if element_count > MAX_ANSWER_ELEMENT_COUNT or variable.dataset.size > BLOCK_VALUE_COUNT:
        return summary
    values = variable.read_values().reshape(math.prod(variable.sample_shape), -1).astype(float)
    is_finite = np.abs(values) < MAX_ANSWER_MAGNITUDE
    if is_finite.mean(axis=0).min() < 1 - WINSORIZED_FRACTION:
        return summary
    values[~is_finite] = np.nan
    is_integer = bool((values[is_finite] % 1 == 0).all())
    limits = np.nanquantile(values, [WINSORIZED_FRACTION, 1 - WINSORIZED_FRACTION], axis=0)
    values = values.clip(*limits)
    return summary | {
        "mean": np.nanmean(values, axis=0).tolist(),
        "sd": np.nanstd(values, axis=0).tolist(),
        "whole": is_integer,
    }


def main(results_path: str, include_observed: str, *answer_names: str) -> None:
    """Write `diagnosis.json`, with the observed data if `include_observed` is "True"."""
    # Without these optional packages ArviZ imports only its array functions, in half the time.
    sys.modules["arviz_base"] = sys.modules["xarray"] = None  # type: ignore[assignment]
    from arviz_stats.base import array_stats

    warnings.simplefilter("ignore")
    print("skillbench: started", flush=True)
    try:
        results = ResultsFile(results_path)
        answers = {
            name: summarize_answer(variable)
            for name, variable in results.posterior.items()
            if name in answer_names
        }
        diagnosis = diagnose_results(results, array_stats) | {"answers": answers}
        diagnosis["observed"] = results.read_observed_data() if include_observed == "True" else {}
    except UnusableResultsError as error:
        diagnosis = {"problem": f"results.nc {error}"[:300]}
    Path("diagnosis.json").write_text(json.dumps(diagnosis))


if __name__ == "__main__":
    main(*sys.argv[1:])
