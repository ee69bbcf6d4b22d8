"""One scale serves for every day, so the volatility cannot change."""

import arviz as az
import numpy as np
import polars as pl
import pymc as pm
import xarray as xr
from scipy import stats

returns = pl.read_csv("data/sp500_returns.csv")["returns"].to_numpy()

with pm.Model():
    volatility = pm.LogNormal("volatility", np.log(0.01), 1)
    nu = pm.Gamma("nu", 2, 0.1)
    pm.StudentT("returns", nu=nu, mu=0, sigma=volatility, observed=returns)
    idata = pm.sample(500, chains=2, random_seed=3)


dates = pl.read_csv("data/sp500_returns.csv", try_parse_dates=True)["date"].dt
quarter = (10 * dates.year() + dates.quarter()).to_numpy()
# A Student-t has a standard deviation only above 2 degrees of freedom.
df = np.maximum(idata.posterior["nu"].values, 2.01)
daily_sd = (idata.posterior["volatility"].values * np.sqrt(df / (df - 2)))[..., None] + 0 * returns
averages = [daily_sd[..., quarter == q].mean(axis=-1) for q in (20084, 20091, 20094, 20102, 20111)]
idata.posterior["quarter_volatility"] = xr.Variable(
    ("chain", "draw", "quarter"), np.stack(averages, axis=-1)
)
beyond = 2 * stats.t.sf(3 * np.sqrt(df / (df - 2)), df)
idata.posterior["tail_probability"] = xr.Variable(("chain", "draw"), beyond)
idata.to_netcdf("results.nc")
print(az.summary(idata))
