"""Nothing tells the components apart, so each chain numbers them in its own way."""

import os

# The fit is so short that fully optimised code would cost more time than it saves.
os.environ["NUMBA_OPT"] = "0"

import arviz as az
import numpy as np
import polars as pl
import pymc as pm
import xarray as xr
from scipy import stats

x = pl.read_csv("data/synthetic/mixture_data.csv")["x"].to_numpy()

with pm.Model():
    weight = pm.Dirichlet("weight", np.ones(3))
    mean = pm.Normal("mean", 0, 5, shape=3)
    spread = pm.HalfNormal("spread", 2, shape=3)
    pm.NormalMixture("x", weight, mean, spread, observed=x)
    idata = pm.sample(100, tune=100, chains=8, random_seed=4)


shares, means, sds = (idata.posterior[name].values for name in ("weight", "mean", "spread"))
points = np.array([-5, -2.5, 0, 2.5, 5])
parts = shares[..., None] * stats.norm.pdf(points, means[..., None], sds[..., None])
idata.posterior["density"] = xr.Variable(("chain", "draw", "at"), parts.sum(axis=2))
outer = parts[..., [0, -1]].argmax(axis=2)
for name, values in {"outer_mean": means, "outer_sd": sds, "outer_share": shares}.items():
    idata.posterior[name] = xr.Variable(
        ("chain", "draw", "side"), np.take_along_axis(values, outer, axis=2)
    )
idata.to_netcdf("results.nc")
print(az.summary(idata))
