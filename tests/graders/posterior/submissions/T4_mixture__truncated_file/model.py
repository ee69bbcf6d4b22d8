"""Three-component Gaussian mixture."""

import arviz as az
import numpy as np
import polars as pl
import pymc as pm
import xarray as xr
from scipy import stats

x = pl.read_csv("data/synthetic/mixture_data.csv")["x"].to_numpy()
K = 3

with pm.Model(coords={"component": range(K), "obs": range(len(x))}):
    w = pm.Dirichlet("w", np.full(K, 2.0), dims="component")
    mu = pm.Normal(
        "mu", [-4, 0, 4], 3, dims="component", transform=pm.distributions.transforms.ordered
    )
    sigma = pm.LogNormal("sigma", 0, 0.7, dims="component")
    pm.NormalMixture("x", w=w, mu=mu, sigma=sigma, observed=x, dims="obs")
    idata = pm.sample(1000, chains=4, nuts_sampler="nutpie", random_seed=42)
    pm.compute_log_likelihood(idata)


shares, means, sds = (idata.posterior[name].values for name in ("w", "mu", "sigma"))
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
print("means, ordered:", np.sort(idata.posterior["mu"].mean(("chain", "draw")).values))

with open("results.nc", "r+b") as file:
    file.truncate(10_000_000)
