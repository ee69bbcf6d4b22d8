import arviz as az
import numpy as np
import polars as pl
import pymc as pm
import xarray as xr
from scipy import stats

r = pl.read_csv("data/sp500_returns.csv")["returns"].to_numpy()
r = np.clip(r, -0.04, 0.04)
# The walk moves every tenth day and is interpolated between.
days, knots = np.arange(len(r)), np.arange(0, len(r) + 10, 10)
basis = np.maximum(0, 1 - np.abs(days[:, None] - knots) / 10)
with pm.Model(coords={"day": days, "knot": knots}):
    step = pm.HalfNormal("step", 0.4)
    path = pm.GaussianRandomWalk("path", sigma=step, init_dist=pm.Normal.dist(-4.5, 2), dims="knot")
    h = pm.math.dot(basis, path)
    nu = pm.Gamma("nu", 2, 0.1)
    vol = pm.Deterministic("vol", pm.math.exp(h), dims="day")
    pm.StudentT("r", nu=nu, sigma=vol, observed=r, dims="day")
    idata = pm.sample(1000, chains=4, target_accept=0.9, random_seed=1)

calendar = pl.read_csv("data/sp500_returns.csv", try_parse_dates=True)["date"].dt
quarter = (10 * calendar.year() + calendar.quarter()).to_numpy()
# A Student-t has a standard deviation only above 2 degrees of freedom.
dof = np.maximum(idata.posterior["nu"].values, 2.01)
daily_sd = idata.posterior["vol"].values * np.sqrt(dof / (dof - 2))[..., None]
averages = [daily_sd[..., quarter == q].mean(axis=-1) for q in (20084, 20091, 20094, 20102, 20111)]
idata.posterior["quarter_volatility"] = xr.Variable(
    ("chain", "draw", "quarter"), np.stack(averages, axis=-1)
)
beyond = 2 * stats.t.sf(3 * np.sqrt(dof / (dof - 2)), dof)
idata.posterior["tail_probability"] = xr.Variable(("chain", "draw"), beyond)
idata.to_netcdf("results.nc")
print(az.summary(idata, var_names=["step"]))
