"""A penalised spline, whose basis is computed outside the model."""

import numpy as np
import polars as pl
import pymc as pm
import xarray as xr
from scipy.interpolate import BSpline

d = pl.read_csv("data/transect.csv")
basis = BSpline.design_matrix(d["position"].to_numpy(), np.arange(-12, 113, 4), 3).toarray()
with pm.Model():
    step, start = pm.HalfNormal("step", 2), pm.Normal.dist(12, 5)
    w = pm.GaussianRandomWalk("w", sigma=step, init_dist=start, shape=basis.shape[1])
    pm.Normal("y", basis @ w, pm.HalfNormal("sd", 2), observed=d["temperature"].to_numpy())
    idata = pm.sample(500, chains=2, random_seed=1)

line = np.linspace(0, 100, 201)
curves = (
    idata.posterior["w"].values @ BSpline.design_matrix(line, np.arange(-12, 113, 4), 3).toarray().T
)
asked = np.searchsorted(line, [5, 20, 35, 60, 90])
idata.posterior["true_temperature"] = xr.Variable(("chain", "draw", "place"), curves[..., asked])
gaps = [((curves[..., lag:] - curves[..., :-lag]) ** 2).mean(axis=-1) for lag in range(1, 80)]
excess = np.stack([0 * gaps[0], *gaps], axis=-1) - curves.var(axis=-1, keepdims=True)
first = (excess >= 0).argmax(axis=-1, keepdims=True)
under, over = (np.take_along_axis(excess, lag, axis=-1) for lag in (first - 1, first))
distance_km = 0.5 * (first - over / (over - under))[..., 0]
idata.posterior["alike_distance"] = xr.Variable(("chain", "draw"), distance_km)
idata.posterior["noise_sd"] = idata.posterior["sd"]
idata.to_netcdf("results.nc")
