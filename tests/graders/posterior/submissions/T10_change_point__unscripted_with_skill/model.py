"""Poisson change-point model. The discrete change week is summed out so that NUTS can be used."""

import arviz as az
import matplotlib

matplotlib.use("Agg")
import matplotlib.pyplot as plt
import numpy as np
import polars as pl
import pymc as pm
import xarray as xr

SEED = 42
rng = np.random.default_rng(SEED)

df = pl.read_csv("data/faults.csv").sort("week")
week, y = df["week"].to_numpy(), df["faults"].to_numpy()
candidates = week[1:]  # the first week at the new rate; uniform prior

with pm.Model(coords={"candidate": candidates}) as model:
    rate_before = pm.Gamma("rate_before", alpha=2, beta=0.25)
    rate_after = pm.Gamma("rate_after", alpha=2, beta=0.25)
    pm.Deterministic("rate_ratio", rate_after / rate_before)

    ll_before = pm.logp(pm.Poisson.dist(rate_before), y).cumsum()
    ll_after = pm.logp(pm.Poisson.dist(rate_after), y).cumsum()
    log_joint = ll_before[:-1] + ll_after[-1] - ll_after[:-1] - np.log(len(candidates))
    log_marginal = pm.math.logsumexp(log_joint)
    pm.Potential("likelihood", log_marginal)
    pm.Deterministic("p_change", pm.math.exp(log_joint - log_marginal), dims="candidate")

    prior_y = rng.poisson(pm.draw(rate_before, draws=2000, random_seed=SEED))
    print("Prior predictive 2.5/50/97.5%:", np.percentile(prior_y, [2.5, 50, 97.5]))

    idata = pm.sample(
        draws=1000, tune=1000, chains=4, nuts_sampler="nutpie", random_seed=SEED, progressbar=False
    )
idata.to_netcdf("results.nc")

# Recover the change week: one draw from its exact conditional for each draw of the rates
post = idata.posterior
p = post["p_change"].values.reshape(-1, len(candidates))
change = np.array([rng.choice(candidates, p=row / row.sum()) for row in p])
idata["posterior"]["first_week_after"] = xr.DataArray(
    change.reshape(post["rate_before"].shape), dims=("chain", "draw")
)
idata.to_netcdf("results.nc")

names = ["rate_before", "rate_after", "rate_ratio", "first_week_after"]
print(az.summary(idata, var_names=names, ci_prob=0.95, round_to=3).to_string())
print(f"\nDivergences: {int(idata.sample_stats['diverging'].sum())}")
p_mean = p.mean(0)
print("Most probable first weeks at the new rate:")
for i in np.argsort(-p_mean)[:6]:
    print(f"  week {candidates[i]}: {p_mean[i]:.3f}")

# Posterior predictive checks: Poisson spread, and no pattern left over time
rate = np.where(
    week < change[:, None],
    post["rate_before"].values.reshape(-1, 1),
    post["rate_after"].values.reshape(-1, 1),
)
y_rep = rng.poisson(rate)
res, res_rep = (y - rate) / np.sqrt(rate), (y_rep - rate) / np.sqrt(rate)
for name, f in {
    "dispersion": lambda r: (r**2).mean(1),
    "lag-1 autocorrelation": lambda r: (r[:, 1:] * r[:, :-1]).mean(1),
}.items():
    print(f"Predictive p-value, {name}: {(f(res_rep) > f(res)).mean():.2f}")

fig, axes = plt.subplots(2, 1, figsize=(10, 6), sharex=True, height_ratios=[2, 1])
axes[0].plot(week, y, ".", color="grey")
axes[0].fill_between(week, *np.percentile(rate, [2.5, 97.5], axis=0), alpha=0.3)
axes[0].plot(week, rate.mean(0))
axes[0].set(ylabel="Faults per week")
axes[1].bar(candidates, p_mean)
axes[1].set(xlabel="Week", ylabel="P(first week at new rate)")
fig.savefig("changepoint.png", dpi=120, bbox_inches="tight")
