import arviz as az
import numpy as np
import polars as pl
import pymc as pm
import xarray as xr
from scipy import stats

r = pl.read_csv("data/sp500_returns.csv")["returns"].to_numpy()
r = 100 * (r - r.mean())
# The walk moves every tenth day and is interpolated between.
days, knots = np.arange(len(r)), np.arange(0, len(r) + 10, 10)
basis = np.maximum(0, 1 - np.abs(days[:, None] - knots) / 10)
with pm.Model(coords={"day": days, "knot": knots}):
    step = pm.HalfNormal("step", 0.8)
    path = pm.GaussianRandomWalk("path", sigma=step, init_dist=pm.Normal.dist(0, 2), dims="knot")
    h = pm.math.dot(basis, path)
    nu = pm.Gamma("nu", 2, 0.1)
    pm.Deterministic("annual", pm.math.exp(h / 2) * np.sqrt(252), dims="day")
    pm.StudentT("r", nu=nu, lam=pm.math.exp(-h), observed=r, dims="day")
    idata = pm.sample(1000, chains=4, target_accept=0.9, random_seed=1)

calendar = pl.read_csv("data/sp500_returns.csv", try_parse_dates=True)["date"].dt
quarter = (10 * calendar.year() + calendar.quarter()).to_numpy()
# A Student-t has a standard deviation only above 2 degrees of freedom.
dof = np.maximum(idata.posterior["nu"].values, 2.01)
daily_sd = (
    idata.posterior["annual"].values / 100 / np.sqrt(252) * np.sqrt(dof / (dof - 2))[..., None]
)
averages = [daily_sd[..., quarter == q].mean(axis=-1) for q in (20084, 20091, 20094, 20102, 20111)]
idata.posterior["quarter_volatility"] = xr.Variable(
    ("chain", "draw", "quarter"), np.stack(averages, axis=-1)
)
beyond = 2 * stats.t.sf(3 * np.sqrt(dof / (dof - 2)), dof)
idata.posterior["tail_probability"] = xr.Variable(("chain", "draw"), beyond)
idata.isel(draw=slice(None, None, 2)).to_netcdf("results.nc")
print(az.summary(idata, var_names=["step"]))
