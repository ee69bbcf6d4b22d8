"""Random-walk stochastic volatility for daily S&P 500 log returns."""

import arviz as az
import numpy as np
import polars as pl
import pymc as pm
import xarray as xr
from scipy import stats

returns = pl.read_csv("data/sp500_returns.csv")["returns"].to_numpy()

with pm.Model(coords={"time": np.arange(len(returns))}) as model:
    step_sigma = pm.Exponential("step_sigma", 10)
    start = pm.Normal("start", 0, 5)
    # Standard normal increments, scaled and accumulated
    z = pm.Normal("z", 0, 1, dims="time")
    log_vol = start + step_sigma * z.cumsum()
    volatility = pm.Deterministic("volatility", pm.math.exp(log_vol), dims="time")
    nu = pm.Gamma("nu", 2, 0.1)
    pm.StudentT("returns", nu=nu, mu=0, lam=pm.math.exp(2 * log_vol), observed=returns, dims="time")
    idata = pm.sample(
        500, tune=500, chains=4, nuts_sampler="nutpie", target_accept=0.97, random_seed=1
    )


calendar = pl.read_csv("data/sp500_returns.csv", try_parse_dates=True)["date"].dt
quarter = (10 * calendar.year() + calendar.quarter()).to_numpy()
# A Student-t has a standard deviation only above 2 degrees of freedom.
dof = np.maximum(idata.posterior["nu"].values, 2.01)
daily_sd = idata.posterior["volatility"].values * np.sqrt(dof / (dof - 2))[..., None]
averages = [daily_sd[..., quarter == q].mean(axis=-1) for q in (20084, 20091, 20094, 20102, 20111)]
idata.posterior["quarter_volatility"] = xr.Variable(
    ("chain", "draw", "quarter"), np.stack(averages, axis=-1)
)
beyond = 2 * stats.t.sf(3 * np.sqrt(dof / (dof - 2)), dof)
idata.posterior["tail_probability"] = xr.Variable(("chain", "draw"), beyond)
idata.to_netcdf("results.nc")
print(az.summary(idata, var_names=["step_sigma", "nu"]))
print("divergences:", int(idata.sample_stats["diverging"].sum()))
