"""Stochastic volatility model with Student-t errors for S&P 500 daily returns."""

import arviz as az
import matplotlib

matplotlib.use("Agg")
import matplotlib.pyplot as plt
import numpy as np
import polars as pl
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from scipy import stats

SEED = 500

df = pl.read_csv("data/sp500_returns.csv", try_parse_dates=True).sort("date")
dates = df["date"].to_numpy()
r = df["returns"].to_numpy()
assert np.isfinite(r).all()

with pm.Model(coords={"day": np.arange(len(r))}) as model:
    mu = pm.Normal("mu", 0, 0.002)  # mean daily return
    mu_h = pm.Normal("mu_h", np.log(0.012), 1)  # long-run log volatility
    phi = pm.Beta("phi", 20, 1.5)  # persistence
    sigma_h = pm.HalfNormal("sigma_h", 0.2)  # daily shock to log volatility

    # nu > 2 keeps the variance finite
    nu_excess = pm.Gamma("nu_excess", 2, 0.1)
    nu = pm.Deterministic("nu", 2 + nu_excess)

    # Stationary AR(1) log volatility, non-centred
    z = pm.Normal("z", 0, 1, dims="day")
    x0 = z[0] / pt.sqrt(1 - phi**2)
    decay = phi ** np.arange(1, len(r))
    x = decay * (x0 + pt.cumsum(z[1:] / decay))
    h = mu_h + sigma_h * pt.concatenate([x0[None], x])

    # Volatility is the standard deviation of the day's return
    volatility = pm.Deterministic("volatility", pt.exp(h), dims="day")
    pm.StudentT(
        "returns",
        nu=nu,
        mu=mu,
        sigma=volatility * pt.sqrt((nu - 2) / nu),
        observed=r,
        dims="day",
    )

    idata = pm.sample(
        draws=1000,
        tune=1000,
        chains=4,
        cores=1,
        target_accept=0.9,
        nuts_sampler="nutpie",
        random_seed=SEED,
        progressbar=False,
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
post = idata.posterior

print(az.summary(idata, var_names=["mu", "mu_h", "phi", "sigma_h", "nu"], round_to=4).to_string())

diag = az.summary(idata, kind="diagnostics", round_to=4)
print("\nDivergences:", int(idata.sample_stats["diverging"].sum()))
print("Max R-hat:", diag["r_hat"].max())
print(f"Min ESS: bulk {diag['ess_bulk'].min():.0f}, tail {diag['ess_tail'].min():.0f}")

nu_d = post["nu"].values.reshape(-1, 1)
mu_d = post["mu"].values.reshape(-1, 1)
vol = post["volatility"].values.reshape(-1, len(r))
q = [0.025, 0.5, 0.975]

print("\nTails (2.5%, 50%, 97.5%)")
print("nu:", np.quantile(nu_d, q).round(1))
ratio = stats.t.sf(4 * np.sqrt(nu_d / (nu_d - 2)), nu_d) / stats.norm.sf(4)
print("Frequency of 4-sd days relative to a normal:", np.quantile(ratio, q).round(1))

lo, med, hi = np.quantile(vol, q, axis=0)
pl.DataFrame(
    {"date": df["date"], "vol_median": med, "vol_lower95": lo, "vol_upper95": hi}
).write_csv("volatility.csv")
print("\nDaily volatility")
for label, i in [("Highest", med.argmax()), ("Lowest", med.argmin()), ("Last", -1)]:
    print(f"{label:8s} {dates[i]}: {med[i]:.2%} [{lo[i]:.2%}, {hi[i]:.2%}]")

# Posterior predictive checks
rng = np.random.default_rng(SEED)
r_rep = mu_d + vol * np.sqrt((nu_d - 2) / nu_d) * rng.standard_t(nu_d, size=vol.shape)


def abs_acf1(a):
    return np.corrcoef(np.abs(a[1:]), np.abs(a[:-1]))[0, 1]


print("\nPosterior predictive checks: observed, replicated quantiles")
for name, f in [("sd", np.std), ("kurtosis", stats.kurtosis), ("|r| lag-1 acf", abs_acf1)]:
    print(f"{name:14s} {f(r):.3f}", np.quantile([f(a) for a in r_rep[::4]], q).round(3))

fig, axes = plt.subplots(2, 1, figsize=(11, 6), sharex=True, layout="constrained")
axes[0].plot(dates, 100 * r, lw=0.6, color="0.3")
axes[0].set_ylabel("Return (%)")
axes[1].fill_between(dates, 100 * lo, 100 * hi, alpha=0.3, label="95% interval")
axes[1].plot(dates, 100 * med, label="Posterior median")
axes[1].set_ylabel("Daily volatility (%)")
axes[1].legend()
fig.savefig("volatility.png", dpi=130)
