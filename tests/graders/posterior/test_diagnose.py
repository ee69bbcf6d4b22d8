"""Reading a `results.nc` and computing its diagnostics."""

import arviz_stats as azs
import h5py
import numpy as np
import pytest
import xarray as xr
from arviz_stats.base import array_stats
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter

from skillbench.graders.posterior.sandbox_scripts import results_file
from skillbench.graders.posterior.sandbox_scripts.diagnose import diagnose_results
from skillbench.graders.posterior.sandbox_scripts.results_file import (
    ResultsFile,
    UnusableResultsError,
)
from skillbench.graders.posterior.sandbox_scripts.screening import estimate_severities

DIMS = ("chain", "draw")


def simulate_chains(seed, shape, autocorrelation=0.5):
    noise = np.random.default_rng(seed).standard_t(4, shape)
    return lfilter([1], [1, -autocorrelation], noise, axis=1)


def write_and_diagnose(path, posterior, **groups):
    tree = {name: xr.Dataset(group) for name, group in ({"posterior": posterior} | groups).items()}
    xr.DataTree.from_dict(tree).to_netcdf(path)
    results = ResultsFile(str(path))
    with np.errstate(all="ignore"):
        diagnosis = diagnose_results(results, array_stats)
    results.close()
    return diagnosis["diagnostics"] | diagnosis["contents"]


@settings(max_examples=15)
@given(st.integers(0, 10**6), st.floats(-0.3, 0.8), st.integers(200, 501), st.booleans())
def test_estimate_severities_agrees_with_arviz(seed, autocorrelation, draw_count, has_ties):
    values = simulate_chains(seed, (4, draw_count), autocorrelation)
    values = np.round(values) if has_ties else values
    r_hat, bulk, tail = estimate_severities(values[None])[:, 0]
    assert r_hat == pytest.approx(array_stats.rhat(values), abs=1e-4)
    assert -bulk == pytest.approx(array_stats.ess(values), rel=0.05)
    assert -tail == pytest.approx(
        array_stats.ess(values, method="tail", prob=(0.05, 0.95)), rel=0.05
    )


@pytest.mark.parametrize("block_value_count", [10**8, 20_000])
def test_worst_element_matches_arviz_for_any_axis_order_and_block_size(
    tmp_path, monkeypatch, block_value_count
):
    monkeypatch.setattr(results_file, "BLOCK_VALUE_COUNT", block_value_count)
    values = simulate_chains(1, (4, 200, 3, 60))
    values[0, :, 2, 41] += 1.5
    array = xr.DataArray(values, dims=(*DIMS, "a", "b"))
    diagnosis = write_and_diagnose(
        tmp_path / "r.nc", {"x": array.transpose("a", "draw", "chain", "b")}
    )
    assert (diagnosis["chains"], diagnosis["draws"], diagnosis["worst_parameter"]) == (
        4,
        200,
        "x[2, 41]",
    )
    assert diagnosis["r_hat"] == pytest.approx(float(azs.rhat(array).max()))
    assert diagnosis["ess_bulk"] == pytest.approx(float(azs.ess(array).min()))
    tail = azs.ess(array, method="tail", prob=(0.05, 0.95))
    assert diagnosis["ess_tail"] == pytest.approx(float(tail.min()))
    assert np.shape(diagnosis["worst_trace"]) == (4, 100)
    assert diagnosis["worst_trace"][0][0] == pytest.approx(values[0, 0, 2, 41], rel=1e-5)


def test_diagnostics_exclude_constant_and_non_finite_elements(tmp_path):
    padded = simulate_chains(2, (4, 500, 2), 0)
    padded[..., 0] = np.nan
    posterior = {
        "padded": ((*DIMS, "i"), padded),
        "one": (DIMS, 1 + 2e-16 * np.arange(4)[:, None] * np.ones(500)),
    }
    flags = np.zeros((4, 500, 2), bool)
    flags[0, :3] = True
    diagnosis = write_and_diagnose(
        tmp_path / "r.nc", posterior, sample_stats={"diverging": ((*DIMS, "s"), flags)}
    )
    assert diagnosis["r_hat"] < 1.01
    assert (diagnosis["constant"], diagnosis["not_finite"], diagnosis["divergences"]) == (
        ["one"],
        ["padded"],
        3,
    )


def test_cleared_flags_do_not_hide_divergences(tmp_path):
    energy_errors = np.where(np.arange(200) < 5, 2e3, 1.0) * np.ones((4, 1))
    statistics = {"diverging": (DIMS, energy_errors < 0), "max_energy_error": (DIMS, energy_errors)}
    diagnosis = write_and_diagnose(
        tmp_path / "r.nc", {"x": (DIMS, simulate_chains(1, (4, 200)))}, sample_stats=statistics
    )
    assert diagnosis["divergences"] == 20


def test_diagnose_results_handles_stuck_copied_and_single_chains(tmp_path):
    def diagnose_values(values):
        return write_and_diagnose(tmp_path / "r.nc", {"x": (DIMS, values)})

    assert diagnose_values(np.arange(4.0)[:, None] * np.ones(200))["r_hat"] > 10
    assert diagnose_values(np.ones((4, 200)))["all_constant"]
    assert diagnose_values(np.tile(simulate_chains(3, (1, 200)), (4, 1)))["copied_chains"]
    single_chain = diagnose_values(simulate_chains(3, (1, 200)))
    assert (single_chain["r_hat"], single_chain["divergences"], single_chain["copied_chains"]) == (
        None,
        None,
        False,
    )
    assert diagnose_values(simulate_chains(3, (2, 2)))["ess_bulk"] is None
    with pytest.raises(UnusableResultsError, match="finite"):
        diagnose_values(np.full((4, 200), np.nan))


def test_results_file_does_not_follow_external_link(tmp_path):
    write_and_diagnose(tmp_path / "other.nc", {"x": (DIMS, simulate_chains(4, (4, 50)))})
    with h5py.File(tmp_path / "r.nc", "w") as file:
        file["posterior"] = h5py.ExternalLink(tmp_path / "other.nc", "posterior")
    with pytest.raises(UnusableResultsError, match="no posterior"):
        ResultsFile(str(tmp_path / "r.nc"))


def test_results_file_rejects_too_many_values(tmp_path, monkeypatch):
    monkeypatch.setattr(results_file, "MAX_VALUE_COUNT", 100)
    with pytest.raises(UnusableResultsError, match="over the limit"):
        write_and_diagnose(tmp_path / "r.nc", {"x": (DIMS, simulate_chains(4, (4, 50)))})
