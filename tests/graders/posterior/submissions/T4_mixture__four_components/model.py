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

with pm.Model(coords={"component": np.arange(4), "point": np.arange(len(x))}):
    weight = pm.Dirichlet("weight", np.full(4, 4.0), dims="component")
    ordered = pm.distributions.transforms.ordered
    mean = pm.Normal("mean", [-5.0, -1.5, 1.5, 5.0], 1, transform=ordered, dims="component")
    spread = pm.LogNormal("spread", 0, 0.5, dims="component")
    pm.NormalMixture("x", weight, mean, spread, observed=x, dims="point")

    start = {"mean": np.quantile(x, [0.15, 0.45, 0.55, 0.85])}
    idata = pm.sample(
        1000, chains=2, nuts_sampler="nutpie", target_accept=0.95, initvals=start, random_seed=4
    )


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
print("Divergences:", int(idata.sample_stats["diverging"].sum()))
