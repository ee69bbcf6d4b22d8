import arviz as az
import numpy as np
import polars as pl
import pymc as pm
import xarray as xr
from scipy import stats

x = pl.read_csv("data/synthetic/mixture_data.csv")["x"].to_numpy()
with pm.Model(coords={"component": range(3)}):
    w = pm.Dirichlet("w", np.full(3, 2.0), dims="component")
    mu = pm.Normal(
        "mu", [-4, 0, 4], 3, transform=pm.distributions.transforms.ordered, dims="component"
    )
    sd = pm.LogNormal("sd", 0, 0.7)
    pm.NormalMixture("x", w, mu, sd, observed=x)
    idata = pm.sample(
        500, chains=4, target_accept=0.9, random_seed=1, initvals={"mu": [-5.0, 0, 5]}
    )

shares, means = idata.posterior["w"].values, idata.posterior["mu"].values
sds = idata.posterior["sd"].values[..., None] * np.ones(3)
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
