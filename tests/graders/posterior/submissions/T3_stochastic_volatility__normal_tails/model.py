import arviz as az
import numpy as np
import polars as pl
import pymc as pm
import xarray as xr
from scipy import stats

r = pl.read_csv("data/sp500_returns.csv")["returns"].to_numpy()
# The walk moves every tenth day and is interpolated between.
days, knots = np.arange(len(r)), np.arange(0, len(r) + 10, 10)
basis = np.maximum(0, 1 - np.abs(days[:, None] - knots) / 10)
with pm.Model(coords={"day": days, "knot": knots}):
    step = pm.HalfNormal("step", 0.4)
    path = pm.GaussianRandomWalk("path", sigma=step, init_dist=pm.Normal.dist(-4.5, 2), dims="knot")
    h = pm.math.dot(basis, path)
    vol = pm.Deterministic("vol", pm.math.exp(h), dims="day")
    pm.Normal("r", 0, vol, observed=r, dims="day")
    idata = pm.sample(1000, chains=4, target_accept=0.9, random_seed=1)

calendar = pl.read_csv("data/sp500_returns.csv", try_parse_dates=True)["date"].dt
quarter = (10 * calendar.year() + calendar.quarter()).to_numpy()
daily_sd = idata.posterior["vol"].values
averages = [daily_sd[..., quarter == q].mean(axis=-1) for q in (20084, 20091, 20094, 20102, 20111)]
idata.posterior["quarter_volatility"] = xr.Variable(
    ("chain", "draw", "quarter"), np.stack(averages, axis=-1)
)
beyond = np.full(daily_sd.shape[:2], 2 * stats.norm.sf(3))
idata.posterior["tail_probability"] = xr.Variable(("chain", "draw"), beyond)
idata.to_netcdf("results.nc")
print(az.summary(idata, var_names=["step"]))
