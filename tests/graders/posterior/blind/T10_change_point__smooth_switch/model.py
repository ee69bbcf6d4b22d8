import arviz as az
import numpy as np
import polars as pl
import pymc as pm
import xarray as xr
from helpers import sample

df = pl.read_csv("data/faults.csv").sort("week")
week, y = df["week"].to_numpy(), df["faults"].to_numpy()
n = len(y)

with pm.Model() as model:
    switch = pm.TruncatedNormal("switch", n / 2, n, lower=1, upper=n, initval=90)
    rate = pm.Gamma("rate", 1.5, 0.15, shape=2)
    w = pm.math.sigmoid((week - switch) / 5)
    pm.Poisson("faults", (1 - w) * rate[0] + w * rate[1], observed=y)
idata = sample(model)
post = {k: v.values for k, v in idata.posterior.data_vars.items()}
rate = post["rate"]
first = np.ceil(post["switch"]).astype(int)
out = {"first_week_after": first, "rate_before": rate[..., 0], "rate_after": rate[..., 1]}

for name, value in out.items():
    dims = ("chain", "draw", *tuple(f"{name}_dim_{i}" for i in range(value.ndim - 2)))
    idata["posterior"][name] = xr.DataArray(value, dims=dims)
idata.to_netcdf("results.nc")
print(az.summary(idata, var_names=list(out)))
print("divergences:", int(idata.sample_stats["diverging"].sum()))
