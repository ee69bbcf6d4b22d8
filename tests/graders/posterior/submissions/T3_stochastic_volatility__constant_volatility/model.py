"""Heavy-tailed volatility model for S&P 500 returns."""

import arviz as az
import numpy as np
import polars as pl
import pymc as pm
import xarray as xr
from scipy import stats

returns = pl.read_csv("data/sp500_returns.csv")["returns"].to_numpy()

with pm.Model(coords={"time": np.arange(len(returns))}):
    log_vol = pm.Normal("log_vol", np.log(0.01), 1)
    volatility = pm.Deterministic(
        "volatility", pm.math.exp(log_vol) * np.ones(len(returns)), dims="time"
    )
    pm.Deterministic("sigma", volatility.mean())
    nu = pm.Gamma("nu", 2, 0.1)
    pm.StudentT("returns", nu=nu, mu=0, sigma=volatility, observed=returns, dims="time")
    idata = pm.sample(500, chains=4, nuts_sampler="nutpie", random_seed=1)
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
print(az.summary(idata, var_names=["log_vol", "nu"]))
