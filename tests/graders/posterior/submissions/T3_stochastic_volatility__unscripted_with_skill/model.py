"""Stochastic volatility model with Student-t shocks for daily S&P 500 returns."""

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

SEED = 42

df = pl.read_csv("data/sp500_returns.csv", try_parse_dates=True).sort("date")
dates = df["date"].to_numpy()
r = df["returns"].to_numpy()
print(f"{len(r)} days, sd {r.std():.4f}, excess kurtosis {stats.kurtosis(r):.1f}")

with pm.Model(coords={"day": np.arange(len(r))}) as model:
    # The log scale of returns follows a stationary AR(1) process
    level = pm.Normal("level", np.log(0.01), 1)
    phi = pm.Beta("phi", 20, 1.5)  # persistence
    sigma_h = pm.HalfNormal("sigma_h", 0.2)  # volatility of volatility

    # Non-centred: build the path from standard normal innovations
    z = pm.Normal("z", 0, 1, dims="day")
    h0 = z[0] / pt.sqrt(1 - phi**2)
    decay = phi ** np.arange(1, len(r))
    h_rest = decay * (h0 + pt.cumsum(z[1:] / decay))
    scale = pt.exp(level + sigma_h * pt.concatenate([h0[None], h_rest]))

    # nu > 2 so that the standard deviation exists
    nu = pm.Deterministic("nu", 2 + pm.Gamma("nu_minus_2", alpha=2, beta=0.1))
    mu = pm.Normal("mu", 0, 0.002)

    pm.Deterministic("volatility", scale * pt.sqrt(nu / (nu - 2)), dims="day")
    pm.StudentT("returns", nu=nu, mu=mu, sigma=scale, observed=r, dims="day")

    prior = pm.sample_prior_predictive(draws=300, random_seed=SEED)
    prior_abs = np.abs(prior.prior_predictive["returns"].values)
    print("Prior |return| 50/90/99%:", np.percentile(prior_abs, [50, 90, 99]).round(3))

    idata = pm.sample(
        draws=1000,
        tune=1000,
        chains=4,
        target_accept=0.9,
        nuts_sampler="nutpie",
        random_seed=SEED,
        progressbar=False,
    )
idata.to_netcdf("results.nc")

# Convergence
print(az.summary(idata, var_names=["mu", "level", "phi", "sigma_h", "nu"], round_to=4).to_string())
print(f"\nDivergences: {int(idata.sample_stats['diverging'].sum())}")
rhat = az.rhat(idata, var_names=["volatility"])["volatility"]
ess = az.ess(idata, var_names=["volatility"])["volatility"]
print(f"Daily volatility: max R-hat {float(rhat.max()):.3f}, min ESS {float(ess.min()):.0f}")

# Tails and daily volatility
post = idata.posterior
print("nu 2.5/50/97.5%:", np.percentile(post["nu"].values, [2.5, 50, 97.5]).round(1))
lo, med, hi = np.percentile(post["volatility"].values.reshape(-1, len(r)), [2.5, 50, 97.5], axis=0)
pl.DataFrame({"date": df["date"], "median": med, "lower_95": lo, "upper_95": hi}).write_csv(
    "volatility.csv"
)
for name, t in [("Peak", med.argmax()), ("Calmest", med.argmin())]:
    print(f"{name}: {dates[t]}, {med[t]:.2%} a day [{lo[t]:.2%}, {hi[t]:.2%}]")

# Posterior predictive check
with model:
    pm.sample_posterior_predictive(
        idata, extend_inferencedata=True, random_seed=SEED, progressbar=False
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


def abs_autocorr(x):
    a = np.abs(x) - np.abs(x).mean(-1, keepdims=True)
    return (a[..., 1:] * a[..., :-1]).sum(-1) / (a**2).sum(-1)


r_rep = idata.posterior_predictive["returns"].values.reshape(-1, len(r))
print("\nObserved [95% predictive interval]")
for name, f in {
    "sd": lambda x: x.std(-1),
    "excess kurtosis": lambda x: stats.kurtosis(x, axis=-1),
    "max |return|": lambda x: np.abs(x).max(-1),
    "lag-1 acf of |return|": abs_autocorr,
}.items():
    print(f"  {name}: {f(r):.3f} {np.percentile(f(r_rep), [2.5, 97.5]).round(3)}")

fig, axes = plt.subplots(2, 1, figsize=(11, 6), sharex=True)
axes[0].fill_between(dates, *np.percentile(r_rep, [2.5, 97.5], axis=0), alpha=0.3)
axes[0].plot(dates, r, "k", lw=0.5)
axes[0].set_ylabel("Return, 95% predictive band")
axes[1].fill_between(dates, lo, hi, alpha=0.3)
axes[1].plot(dates, med)
axes[1].set_ylabel("Daily volatility, 95% interval")
fig.savefig("volatility.png", dpi=120, bbox_inches="tight")
