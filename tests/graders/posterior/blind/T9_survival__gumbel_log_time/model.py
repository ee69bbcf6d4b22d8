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
    b = pm.StudentT("b", nu=4, mu=[2.5, 0, 0], sigma=[1.5, 1, 2], shape=3)
    s = pm.LogNormal("s", 0, 0.7)
    z = (np.log(t) - b[0] - b[1] * seal - b[2] * (load - 0.5)) / s + np.log(np.log(2))
    pm.Potential("lifetimes", pt.sum(failed * (z - pt.log(s)) - pt.exp(z)))
idata = sample(model)
post = {k: v.values for k, v in idata.posterior.data_vars.items()}


def median(seal, load):
    return np.exp(post["b"] @ np.array([1, seal, load - 0.5]))


def survival(t, seal, load):
    return 0.5 ** ((t / median(seal, load)) ** (1 / post["s"]))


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
