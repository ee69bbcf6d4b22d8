import arviz as az
import numpy as np
import polars as pl
import pymc as pm
import pytensor
import pytensor.tensor as pt
import xarray as xr
from scipy import stats

df = pl.read_csv("data/sp500_returns.csv")
r = 100 * df["returns"].to_numpy()  # per cent

with pm.Model(coords={"date": df["date"].to_list()}):
    mu = pm.Normal("mu", 0, 0.5)
    omega = pm.HalfNormal("omega", 0.2)
    persistence = pm.Beta("persistence", 10, 1.5)
    arch_share = pm.Beta("arch_share", 2, 8)
    alpha = pm.Deterministic("alpha", persistence * arch_share)
    beta = pm.Deterministic("beta", persistence * (1 - arch_share))
    first = pm.LogNormal("first_variance", 0, 1)
    nu = pm.Truncated("nu", pm.Gamma.dist(2, 0.1), lower=2.05)
    drive = omega + alpha * (r[:-1] - mu) ** 2
    later = pytensor.scan(
        lambda d, v, b: d + b * v,
        sequences=[drive],
        outputs_info=[first],
        non_sequences=[beta],
        return_updates=False,
    )
    sd = pt.sqrt(pt.concatenate([first[None], later]))
    pm.Deterministic("volatility", sd / 100, dims="date")
    pm.StudentT(
        "returns_pct", nu=nu, mu=mu, sigma=sd * pt.sqrt((nu - 2) / nu), observed=r, dims="date"
    )
    idata = pm.sample(
        600, tune=500, chains=2, cores=1, target_accept=0.9, random_seed=2718, progressbar=False
    )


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
print(az.summary(idata, var_names=["mu", "omega", "alpha", "beta", "nu"]))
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
