import arviz as az
import numpy as np
import polars as pl
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from helpers import sample
from scipy import special

df = pl.read_csv("data/ponds.csv")
fish, nights, y = (df[c].to_numpy() for c in ("fish", "nights", "newts"))
veg = df["vegetation"].to_numpy()

with pm.Model() as model:
    a = pm.Normal("a", 0, 1.5, shape=2)
    b0 = pm.Normal("b0", 0, 1.5)
    b1 = pm.Normal("b1", 0, 2)
    psi = pm.math.sigmoid(a[0] + a[1] * fish)
    mu = pt.exp(b0 + b1 * (veg - 0.5) + np.log(nights))
    pm.Bernoulli("present", psi, observed=(y > 0).astype(int))
    pm.Potential("counts", (pm.logp(pm.Poisson.dist(mu), y) - pt.log1mexp(-mu))[y > 0].sum())
idata = sample(model)
post = {k: v.values for k, v in idata.posterior.data_vars.items()}
present = special.expit(post["a"].cumsum(-1))


def rate(cover):
    return np.exp(post["b0"] + post["b1"] * (cover - 0.5))


out = {
    "share_with_newts": present[..., fish].mean(-1),
    "fish_effect": present[..., 1] - present[..., 0],
    "nightly_catch": rate(0.5),
    "vegetation_effect": rate(0.8) / rate(0.2),
}

for name, value in out.items():
    dims = ("chain", "draw", *tuple(f"{name}_dim_{i}" for i in range(value.ndim - 2)))
    idata["posterior"][name] = xr.DataArray(value, dims=dims)
idata.to_netcdf("results.nc")
print(az.summary(idata, var_names=list(out)))
print("divergences:", int(idata.sample_stats["diverging"].sum()))
