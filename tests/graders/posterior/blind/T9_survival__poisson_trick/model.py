import arviz as az
import numpy as np
import polars as pl
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from helpers import sample

df = pl.read_csv("data/pumps.csv")
t, failed, seal, load = (df[c].to_numpy() for c in ("months", "failed", "new_seal", "load"))

with pm.Model() as model:
    b = pm.Normal("b", 0, [2, 1.5, 3], shape=3)
    k = pm.Gamma("k", 2, 1)
    pm.Poisson(
        "failed",
        pt.exp(b[0] + b[1] * seal + b[2] * (load - 0.6) + k * np.log(t / 12)),
        observed=failed,
    )
    pm.Potential("shape_term", failed.sum() * pt.log(k))
idata = sample(model)
post = {k: v.values for k, v in idata.posterior.data_vars.items()}


def risk(seal, load):
    return np.exp(post["b"] @ np.array([1, seal, load - 0.6]))


def median(seal, load):
    return 12 * (np.log(2) / risk(seal, load)) ** (1 / post["k"])


def survival(t, seal, load):
    return np.exp(-risk(seal, load) * (t / 12) ** post["k"])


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
