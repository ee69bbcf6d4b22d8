"""Poisson change-point model for weekly fault counts.

The discrete change week is summed out so that NUTS can sample the two rates,
then drawn from its exact conditional posterior.
"""

import arviz as az
import matplotlib

matplotlib.use("Agg")
import matplotlib.pyplot as plt
import numpy as np
import polars as pl
import pymc as pm
import pytensor.tensor as pt
import xarray as xr

SEED = 150
rng = np.random.default_rng(SEED)

df = pl.read_csv("data/faults.csv").sort("week")
week = df["week"].to_numpy()
y = df["faults"].to_numpy()
candidates = week[1:]  # first week at the new rate, uniform prior

with pm.Model(coords={"candidate": candidates}) as model:
    rate_before = pm.Gamma("rate_before", alpha=2, beta=0.25)
    rate_after = pm.Gamma("rate_after", alpha=2, beta=0.25)

    ll_before = pm.logp(pm.Poisson.dist(rate_before), y)
    ll_after = pm.logp(pm.Poisson.dist(rate_after), y)
    log_joint = pt.cumsum(ll_before - ll_after)[:-1] + ll_after.sum() - np.log(len(candidates))
    log_marginal = pm.math.logsumexp(log_joint, keepdims=False)
    pm.Potential("likelihood", log_marginal)

    pm.Deterministic("p_change", pt.exp(log_joint - log_marginal), dims="candidate")
    pm.Deterministic("rate_ratio", rate_after / rate_before)

    idata = pm.sample(draws=1000, tune=1000, chains=4, cores=1, random_seed=SEED, progressbar=False)

p = idata.posterior["p_change"].values
change = candidates[(p.cumsum(axis=-1) > rng.random(p.shape[:2] + (1,))).argmax(axis=-1)]
idata["posterior"] = idata.posterior.to_dataset().assign(
    first_week_after=xr.DataArray(change, dims=("chain", "draw"))
)
idata.to_netcdf("results.nc")
post = idata.posterior

names = ["rate_before", "rate_after", "rate_ratio", "first_week_after"]
print(az.summary(idata, var_names=names, round_to=3).to_string())
print("\nDivergences:", int(idata.sample_stats["diverging"].sum()))

print("\nPosterior median [95% interval]")
for name in names:
    lo, med, hi = np.quantile(post[name].values, [0.025, 0.5, 0.975])
    print(f"{name:12s} {med:.2f} [{lo:.2f}, {hi:.2f}]")

p_mean = p.mean(axis=(0, 1))
print("\nMost probable first week at the new rate")
for i in np.argsort(-p_mean)[:5]:
    print(f"Week {candidates[i]}: {p_mean[i]:.3f}")

# Posterior predictive checks on Pearson residuals
rate = np.where(
    week < change.reshape(-1, 1),
    post["rate_before"].values.reshape(-1, 1),
    post["rate_after"].values.reshape(-1, 1),
)
res_obs = (y - rate) / np.sqrt(rate)
res_rep = (rng.poisson(rate) - rate) / np.sqrt(rate)
print("\nPosterior predictive p-values")
for name, f in {
    "dispersion": lambda e: (e**2).mean(axis=1),
    "lag-1 autocorrelation": lambda e: (e[:, 1:] * e[:, :-1]).mean(axis=1),
}.items():
    print(f"{name}: {(f(res_rep) >= f(res_obs)).mean():.2f}")

fig, axes = plt.subplots(2, 1, figsize=(9, 5), sharex=True, layout="constrained")
axes[0].plot(week, y, ".", color="0.4")
axes[0].plot(week, rate.mean(axis=0))
axes[0].fill_between(week, *np.quantile(rate, [0.025, 0.975], axis=0), alpha=0.3)
axes[0].set_ylabel("Faults per week")
axes[1].bar(candidates, p_mean)
axes[1].set(xlabel="Week", ylabel="P(first week at new rate)")
fig.savefig("changepoint.png", dpi=130)
