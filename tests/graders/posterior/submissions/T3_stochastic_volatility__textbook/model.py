"""Stochastic volatility for daily S&P 500 log returns."""

import arviz as az
import numpy as np
import polars as pl
import pymc as pm
import xarray as xr
from scipy import stats

df = pl.read_csv("data/sp500_returns.csv")
returns = df["returns"].to_numpy()

with pm.Model(coords={"time": np.arange(len(returns))}) as model:
    step_sigma = pm.Exponential("step_sigma", 10)
    # Log of the daily scale; about 1% a day to begin with
    log_vol = pm.GaussianRandomWalk(
        "log_vol", sigma=step_sigma, init_dist=pm.Normal.dist(np.log(0.01), 1), dims="time"
    )
    volatility = pm.Deterministic("volatility", pm.math.exp(log_vol), dims="time")
    nu = pm.Gamma("nu", 2, 0.1)
    pm.StudentT("returns", nu=nu, mu=0, sigma=volatility, observed=returns, dims="time")
    idata = pm.sample(1000, tune=1000, chains=4, nuts_sampler="nutpie", random_seed=1)
    idata.to_netcdf("results.nc")
    pm.compute_log_likelihood(idata)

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
