import arviz as az
import numpy as np
import polars as pl
import pymc as pm
import xarray as xr
from scipy import stats

returns = pl.read_csv("data/sp500_returns.csv")["returns"].to_numpy()
days = np.arange(len(returns))
knots = np.arange(0, len(returns) + 10, 10)
before, fraction = days // 10, days % 10 / 10

with pm.Model(coords={"day": days, "knot": knots}):
    step_size = pm.HalfNormal("step_size", 0.5)
    start = pm.Normal.dist(np.log(0.01), 1)
    walk = pm.GaussianRandomWalk("walk", sigma=step_size, init_dist=start, dims="knot")
    scale = pm.math.exp((1 - fraction) * walk[before] + fraction * walk[before + 1])
    pm.Deterministic("scale", scale, dims="day")
    nu = pm.Gamma("nu", 2, 0.1)
    pm.StudentT("returns", nu=nu, mu=0, sigma=scale, observed=returns, dims="day")
    idata = pm.sample(1000, chains=2, nuts_sampler="nutpie", target_accept=0.85, random_seed=3)


dates = pl.read_csv("data/sp500_returns.csv", try_parse_dates=True)["date"].dt
quarter = (10 * dates.year() + dates.quarter()).to_numpy()
# A Student-t has a standard deviation only above 2 degrees of freedom.
df = np.maximum(idata.posterior["nu"].values, 2.01)
daily_sd = idata.posterior["scale"].values * np.sqrt(df / (df - 2))[..., None]
averages = [daily_sd[..., quarter == q].mean(axis=-1) for q in (20084, 20091, 20094, 20102, 20111)]
idata.posterior["quarter_volatility"] = xr.Variable(
    ("chain", "draw", "quarter"), np.stack(averages, axis=-1)
)
beyond = 2 * stats.t.sf(3 * np.sqrt(df / (df - 2)), df)
idata.posterior["tail_probability"] = xr.Variable(("chain", "draw"), beyond)
idata.to_netcdf("results.nc")
print(az.summary(idata, var_names=["step_size", "nu"]))
print("Divergences:", int(idata.sample_stats["diverging"].sum()))
