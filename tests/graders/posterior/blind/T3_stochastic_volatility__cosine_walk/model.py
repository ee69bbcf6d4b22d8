import arviz as az
import numpy as np
import polars as pl
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from scipy import stats

df = pl.read_csv("data/sp500_returns.csv", try_parse_dates=True)
r = 100 * df["returns"].to_numpy()
n = len(r)
quarter = 10 * df["date"].dt.year().to_numpy() + df["date"].dt.quarter().to_numpy()

# Eigenvectors of a random walk; the modes left out hold under 1% of its variance.
k = np.arange(1, 251)
basis = (
    np.sqrt(2 / n)
    * np.cos(np.pi * np.outer(np.arange(n) + 0.5, k) / n)
    / (2 * np.sin(np.pi * k / (2 * n)))
)
with pm.Model():
    level = pm.Normal("level", 0, 1.5)
    step = pm.HalfNormal("step", 0.2)
    slow = pm.Normal("slow", 0, step, shape=25)
    fast = pm.Normal("fast", shape=len(k) - 25)
    log_sd = pm.Deterministic("log_sd", level + pt.dot(basis, pt.concatenate([slow, step * fast])))
    nu = pm.Deterministic("nu", 2 + pm.Gamma("nu_excess", 2, 0.1))
    mu = pm.Normal("mu", 0, 0.5)
    pm.StudentT("r", nu=nu, mu=mu, sigma=pt.exp(log_sd) * pt.sqrt((nu - 2) / nu), observed=r)
    idata = pm.sample(
        800,
        tune=500,
        chains=2,
        cores=1,
        target_accept=0.9,
        nuts_sampler="nutpie",
        random_seed=11,
        progressbar=False,
    )
post = {k: v.values for k, v in idata.posterior.data_vars.items()}
vol = np.exp(post["log_sd"]) / 100
by_quarter = np.stack(
    [vol[..., quarter == q].mean(-1) for q in (20084, 20091, 20094, 20102, 20111)], -1
)
nu = post["nu"]
out = {
    "quarter_volatility": by_quarter,
    "tail_probability": 2 * stats.t.sf(3 * np.sqrt(nu / (nu - 2)), nu),
}

for name, value in out.items():
    dims = ("chain", "draw", *tuple(f"{name}_dim_{i}" for i in range(value.ndim - 2)))
    idata["posterior"][name] = xr.DataArray(value, dims=dims)
idata.to_netcdf("results.nc")
print(az.summary(idata, var_names=list(out)))
print("divergences:", int(idata.sample_stats["diverging"].sum()))
