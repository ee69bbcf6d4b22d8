import arviz as az
import numpy as np
import polars as pl
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from helpers import sample

df = pl.read_csv("data/fields.csv")
x, se, y = (df[c].to_numpy() for c in ("nitrogen", "nitrogen_se", "harvest"))
n = len(y)

with pm.Model() as model:
    m = pm.Normal("m", 30, 20)
    s = pm.LogNormal("s", np.log(5), 1)
    a = pm.Normal("a", 70, 30)
    b = pm.Cauchy("b", 0, 2.5)
    noise = pm.HalfStudentT("noise", nu=4, sigma=10)
    reliability = s**2 / (s**2 + se**2)
    pm.Normal("nitrogen", m, pt.sqrt(s**2 + se**2), observed=x)
    pm.Normal(
        "harvest",
        a + b * reliability * (x - m),
        pt.sqrt(noise**2 + b**2 * reliability * se**2),
        observed=y,
    )
idata = sample(model)
post = {k: v.values for k, v in idata.posterior.data_vars.items()}
slope, spread = post["b"], post["s"]
out = {"nitrogen_slope": slope, "true_nitrogen_sd": spread}

for name, value in out.items():
    dims = ("chain", "draw", *tuple(f"{name}_dim_{i}" for i in range(value.ndim - 2)))
    idata["posterior"][name] = xr.DataArray(value, dims=dims)
idata.to_netcdf("results.nc")
print(az.summary(idata, var_names=list(out)))
print("divergences:", int(idata.sample_stats["diverging"].sum()))
