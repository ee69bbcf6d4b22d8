import arviz as az
import numpy as np
import polars as pl
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from scipy import stats

df = pl.read_csv("data/sp500_returns.csv")
r = df["returns"].to_numpy()

with pm.Model(coords={"date": df["date"].to_list()}):
    h0 = pm.Normal("h0", -9, 2)
    step = pm.HalfNormal("step", 0.3)
    z = pm.Normal("z", 0, 1, dims="date")
    walk = pt.cumsum(z)
    h = h0 + step * (walk - walk.mean())
    nu = pm.Gamma("nu", 2, 0.1)
    pm.Deterministic("volatility", pt.exp(h), dims="date")
    pm.StudentT("returns", nu=nu, mu=0, sigma=pt.exp(h / 2), observed=r, dims="date")
    idata = pm.sample(
        600, tune=500, chains=2, cores=1, target_accept=0.9, random_seed=2718, progressbar=False
    )

daily = idata.posterior["volatility"].mean(("chain", "draw"))
print("Daily volatility (SD of returns) runs from", float(daily.min()), "to", float(daily.max()))


calendar = pl.read_csv("data/sp500_returns.csv", try_parse_dates=True)["date"].dt
quarter = (10 * calendar.year() + calendar.quarter()).to_numpy()
# A Student-t has a standard deviation only above 2 degrees of freedom.
dof = np.maximum(idata.posterior["nu"].values, 2.01)
daily_sd = idata.posterior["volatility"].values
averages = [daily_sd[..., quarter == q].mean(axis=-1) for q in (20084, 20091, 20094, 20102, 20111)]
idata.posterior["quarter_volatility"] = xr.Variable(
    ("chain", "draw", "quarter"), np.stack(averages, axis=-1)
)
beyond = 2 * stats.t.sf(3 * np.sqrt(dof / (dof - 2)), dof)
idata.posterior["tail_probability"] = xr.Variable(("chain", "draw"), beyond)
idata.to_netcdf("results.nc")
print(az.summary(idata, var_names=["step", "nu"]))
everything = az.summary(idata, kind="diagnostics", round_to=3)
divergences = int(idata.sample_stats["diverging"].sum())
print(
    "max R-hat",
    everything["r_hat"].max(),
    "min ESS",
    everything["ess_bulk"].min(),
    "divergences",
    divergences,
)
print(
    "Trustworthy:",
    everything["r_hat"].max() < 1.05 and everything["ess_bulk"].min() > 100 and divergences < 3,
)
