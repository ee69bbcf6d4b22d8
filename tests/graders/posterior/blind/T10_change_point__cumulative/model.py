import arviz as az
import numpy as np
import polars as pl
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from helpers import sample

rng = np.random.default_rng(7)
df = pl.read_csv("data/faults.csv").sort("week")
week, y = df["week"].to_numpy(), df["faults"].to_numpy()
n = len(y)

before = np.cumsum(y)[:-1]
weeks_before = np.arange(1, n)


def log_lik(r0, r1, log):
    return (
        before * log(r0)
        - weeks_before * r0
        + (y.sum() - before) * log(r1)
        - (n - weeks_before) * r1
    )


with pm.Model() as model:
    rate = pm.Gamma("rate", 1.5, 0.15, shape=2)
    pm.Potential("faults", pt.logsumexp(log_lik(rate[0], rate[1], pt.log)))
idata = sample(model)
post = {k: v.values for k, v in idata.posterior.data_vars.items()}
rate = post["rate"]
score = log_lik(rate[..., :1], rate[..., 1:], np.log)
first = week[(score + rng.gumbel(size=score.shape)).argmax(-1)]
out = {"first_week_after": first, "rate_before": rate[..., 0], "rate_after": rate[..., 1]}

for name, value in out.items():
    dims = ("chain", "draw", *tuple(f"{name}_dim_{i}" for i in range(value.ndim - 2)))
    idata["posterior"][name] = xr.DataArray(value, dims=dims)
idata.to_netcdf("results.nc")
print(az.summary(idata, var_names=list(out)))
print("divergences:", int(idata.sample_stats["diverging"].sum()))
