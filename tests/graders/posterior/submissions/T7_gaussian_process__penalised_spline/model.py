import arviz as az
import numpy as np
import polars as pl
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from scipy.interpolate import BSpline

df = pl.read_csv("data/transect.csv")
x, y = df["position"].to_numpy(), df["temperature"].to_numpy()
knots = np.arange(-3, 44) * 2.5
grid = np.linspace(0, 100, 201)
B = BSpline.design_matrix(x, knots, 3).toarray()
B_grid = BSpline.design_matrix(grid, knots, 3).toarray()

with pm.Model(coords={"basis": np.arange(B.shape[1]), "grid_km": grid}):
    wiggle = pm.HalfNormal("wiggle", 1)
    w = pm.Normal("w", 13, 10, dims="basis")
    pm.Potential(
        "second_difference_penalty",
        pm.logp(pm.Normal.dist(0, wiggle), w[2:] - 2 * w[1:-1] + w[:-2]).sum(),
    )
    noise_sd = pm.HalfNormal("noise_sd", 2)
    pm.Deterministic("curve", pt.dot(B_grid, w), dims="grid_km")
    pm.Normal("temperature", pt.dot(B, w), noise_sd, observed=y)
    idata = pm.sample(
        700, tune=600, chains=2, cores=1, target_accept=0.85, random_seed=2718, progressbar=False
    )


def distance(curve):
    """The lag in km at which the curve's autocorrelation falls to exp(-1/2)."""
    c = curve - curve.mean()
    acf = np.correlate(c, c, "full")[len(c) - 1 :] / (c @ c)
    j = np.argmax(acf < np.exp(-0.5))
    return np.interp(np.exp(-0.5), acf[[j, j - 1]], grid[[j, j - 1]])


curves = idata.posterior["curve"].values
idata["posterior"]["correlation_distance_km"] = xr.DataArray(
    np.apply_along_axis(distance, 2, curves), dims=("chain", "draw")
)


line = np.linspace(0, 100, 201)
curves = idata.posterior["curve"].values
asked = np.searchsorted(line, [5, 20, 35, 60, 90])
idata.posterior["true_temperature"] = xr.Variable(("chain", "draw", "place"), curves[..., asked])
gaps = [((curves[..., lag:] - curves[..., :-lag]) ** 2).mean(axis=-1) for lag in range(1, 80)]
excess = np.stack([0 * gaps[0], *gaps], axis=-1) - curves.var(axis=-1, keepdims=True)
first = (excess >= 0).argmax(axis=-1, keepdims=True)
under, over = (np.take_along_axis(excess, lag, axis=-1) for lag in (first - 1, first))
distance_km = 0.5 * (first - over / (over - under))[..., 0]
idata.posterior["alike_distance"] = xr.Variable(("chain", "draw"), distance_km)
idata.to_netcdf("results.nc")
print(az.summary(idata, var_names=["wiggle", "noise_sd", "correlation_distance_km"]))
everything = az.summary(idata, kind="diagnostics", round_to=3)
divergences = int(idata.sample_stats["diverging"].sum())
print(
    "max R-hat",
    everything["r_hat"].max(),
    "min ESS",
    everything["ess_bulk"].min(),
    "divergences",
    divergences,
)
print(
    "Trustworthy:",
    everything["r_hat"].max() < 1.05 and everything["ess_bulk"].min() > 100 and divergences < 3,
)
