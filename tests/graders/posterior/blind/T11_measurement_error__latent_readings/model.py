import arviz as az
import numpy as np
import polars as pl
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from helpers import sample

rng = np.random.default_rng(7)
df = pl.read_csv("data/fields.csv")
x, se, y = (df[c].to_numpy() for c in ("nitrogen", "nitrogen_se", "harvest"))
n = len(y)

with pm.Model() as model:
    a = pm.Normal("a", 70, 30)
    b = pm.Normal("b", 0, 3)
    noise = pm.HalfNormal("noise", 15)
    pm.Normal("harvest", a + b * (x - x.mean()), pt.sqrt(noise**2 + (b * se) ** 2), observed=y)
idata = sample(model)
post = {k: v.values for k, v in idata.posterior.data_vars.items()}
a, b, noise = (post[k][..., None] for k in ("a", "b", "noise"))
precision = 1 / se**2 + (b / noise) ** 2
true = rng.normal((x / se**2 + b * (y - a + b * x.mean()) / noise**2) / precision, precision**-0.5)
slope, spread = post["b"], true.std(-1, ddof=1)
out = {"nitrogen_slope": slope, "true_nitrogen_sd": spread}

for name, value in out.items():
    dims = ("chain", "draw", *tuple(f"{name}_dim_{i}" for i in range(value.ndim - 2)))
    idata["posterior"][name] = xr.DataArray(value, dims=dims)
idata.to_netcdf("results.nc")
print(az.summary(idata, var_names=list(out)))
print("divergences:", int(idata.sample_stats["diverging"].sum()))
