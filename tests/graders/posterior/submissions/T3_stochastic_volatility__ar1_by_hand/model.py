"""Mean-reverting stochastic variance, on percentage returns."""

import numpy as np
import pandas as pd
import polars as pl
import pytensor.tensor as pt
import xarray as xr
from pymc import Beta, Deterministic, Gamma, HalfNormal, Model, Normal, sample
from pymc import StudentT as T
from scipy import stats

pct = 100 * pd.read_csv("data/sp500_returns.csv")["returns"].to_numpy()

with Model():
    level = Normal("level", 0, 1)
    memory = Beta("memory", 20, 1.5)
    jolt = HalfNormal("jolt", 0.5)
    news = Normal("news", 0, 1, shape=len(pct))
    # x[t] = memory * x[t-1] + shock[t], unrolled into one running sum
    shock = news * pt.concatenate([[1.0], jolt * np.ones(len(pct) - 1)])
    decay = memory ** np.arange(len(pct))
    state = Deterministic("state", level + decay * (shock / decay).cumsum())
    tails = Gamma("tails", 2, 0.1)
    drift = Normal("drift", 0, 0.5)
    T("pct", nu=tails, mu=drift, sigma=np.e ** (state / 2), observed=pct)
    fit = sample(500, tune=1000, chains=4, target_accept=0.98, random_seed=4)


calendar = pl.read_csv("data/sp500_returns.csv", try_parse_dates=True)["date"].dt
quarter = (10 * calendar.year() + calendar.quarter()).to_numpy()
# A Student-t has a standard deviation only above 2 degrees of freedom.
dof = np.maximum(fit.posterior["tails"].values, 2.01)
daily_sd = np.exp(fit.posterior["state"].values / 2) / 100 * np.sqrt(dof / (dof - 2))[..., None]
averages = [daily_sd[..., quarter == q].mean(axis=-1) for q in (20084, 20091, 20094, 20102, 20111)]
fit.posterior["quarter_volatility"] = xr.Variable(
    ("chain", "draw", "quarter"), np.stack(averages, axis=-1)
)
beyond = 2 * stats.t.sf(3 * np.sqrt(dof / (dof - 2)), dof)
fit.posterior["tail_probability"] = xr.Variable(("chain", "draw"), beyond)
fit.to_netcdf("results.nc")
print(fit.posterior["memory"].mean().item())
