import arviz as az
import numpy as np
import polars as pl
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from helpers import sample

df = pl.read_csv("data/pumps.csv")
t, failed, seal, load = (df[c].to_numpy() for c in ("months", "failed", "new_seal", "load"))
study_end = t.max()

with pm.Model() as model:
    b = pm.Normal("b", [2.5, 0, 0], [1.5, 1, 2], shape=3)
    k = pm.LogNormal("k", 0, 0.7)
    lam = pt.exp(b[0] + b[1] * seal + b[2] * (load - 0.5))
    pm.Censored("months", pm.Weibull.dist(k, lam), lower=None, upper=study_end, observed=t)
idata = sample(model)
post = {k: v.values for k, v in idata.posterior.data_vars.items()}


def scale(seal, load):
    return np.exp(post["b"] @ np.array([1, seal, load - 0.5]))


def median(seal, load):
    return scale(seal, load) * np.log(2) ** (1 / post["k"])


def survival(t, seal, load):
    return np.exp(-((t / scale(seal, load)) ** post["k"]))


s12, s24 = survival(12, 1, 0.5), survival(24, 1, 0.5)
out = {
    "median_lifetime": median(1, 0.5),
    "seal_effect": median(1, 0.5) / median(0, 0.5),
    "load_effect": median(0, 0.8) / median(0, 0.4),
    "ageing": (1 - s24 / s12) / (1 - s12),
}

for name, value in out.items():
    dims = ("chain", "draw", *tuple(f"{name}_dim_{i}" for i in range(value.ndim - 2)))
    idata["posterior"][name] = xr.DataArray(value, dims=dims)
idata.to_netcdf("results.nc")
print(az.summary(idata, var_names=list(out)))
print("divergences:", int(idata.sample_stats["diverging"].sum()))
