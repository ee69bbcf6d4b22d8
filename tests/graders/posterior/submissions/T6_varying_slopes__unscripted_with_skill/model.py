"""Linear growth model with correlated varying intercepts and slopes."""

import arviz as az
import matplotlib

matplotlib.use("Agg")
import matplotlib.pyplot as plt
import numpy as np
import polars as pl
import pymc as pm

SEED = 42

df = pl.read_csv("data/seedlings.csv")
plants, plant_idx = np.unique(df["plant"].to_numpy(), return_inverse=True)
# Week is not centred, so the intercept is the height at planting
week = df["week"].to_numpy().astype(float)
height = df["height"].to_numpy()

coords = {"plant": plants, "effect": ["height0", "growth"], "obs": np.arange(len(df))}
with pm.Model(coords=coords) as model:
    mu_height0 = pm.Normal("mean_start", 20, 10)  # cm
    mu_growth = pm.Normal("mean_growth", 0, 5)  # cm per week

    chol, corr, sds = pm.LKJCholeskyCov(
        "chol", n=2, eta=2, sd_dist=pm.HalfNormal.dist([10.0, 2.5], shape=2), store_in_trace=False
    )
    pm.Deterministic("start_sd", sds[0])
    pm.Deterministic("growth_sd", sds[1])
    pm.Deterministic("start_growth_correlation", corr[0, 1])

    z = pm.Normal("z", 0, 1, dims=("plant", "effect"))
    dev = z @ chol.T
    height0 = pm.Deterministic("height0", mu_height0 + dev[:, 0], dims="plant")
    growth = pm.Deterministic("growth", mu_growth + dev[:, 1], dims="plant")

    sigma = pm.HalfNormal("sigma", 5)
    pm.Normal(
        "height", height0[plant_idx] + growth[plant_idx] * week, sigma, observed=height, dims="obs"
    )

    prior = pm.sample_prior_predictive(draws=300, random_seed=SEED)
    print(
        "Prior predictive 5/50/95%:",
        np.percentile(prior.prior_predictive["height"].values, [5, 50, 95]).round(),
    )

    idata = pm.sample(
        draws=1500,
        tune=1000,
        chains=4,
        target_accept=0.9,
        nuts_sampler="nutpie",
        random_seed=SEED,
        progressbar=False,
    )
idata.to_netcdf("results.nc")

# Convergence and estimates
main = ["mean_start", "mean_growth", "start_sd", "growth_sd", "start_growth_correlation", "sigma"]
print(az.summary(idata, var_names=main, ci_prob=0.95, round_to=3).to_string())
plant_summary = az.summary(idata, var_names=["height0", "growth"], round_to=3)
print(
    f"\nPer-plant effects: max R-hat {plant_summary['r_hat'].max()}, min ESS {plant_summary['ess_bulk'].min()}"
)
print(f"Divergences: {int(idata.sample_stats['diverging'].sum())}")
post = idata.posterior
print(f"P(rho > 0) = {float((post['start_growth_correlation'] > 0).mean()):.3f}")

# Posterior predictive check
with model:
    pm.sample_posterior_predictive(
        idata, extend_inferencedata=True, random_seed=SEED, progressbar=False
    )
idata.to_netcdf("results.nc")

rep = idata.posterior_predictive["height"].values.reshape(-1, len(df))
print("\nObserved [95% predictive interval]")
for w in range(7):
    m = week == w
    print(
        f"  week {w}: mean {height[m].mean():.1f} {np.percentile(rep[:, m].mean(1), [2.5, 97.5]).round(1)}"
        f"  sd {height[m].std():.1f} {np.percentile(rep[:, m].std(1), [2.5, 97.5]).round(1)}"
    )

fig, axes = plt.subplots(1, 3, figsize=(13, 3.8))
axes[0].scatter(post["height0"].mean(("chain", "draw")), post["growth"].mean(("chain", "draw")))
axes[0].set(xlabel="Height at planting (cm)", ylabel="Growth (cm/week)")
axes[1].hist(post["start_growth_correlation"].values.ravel(), bins=50, density=True)
axes[1].set(xlabel="Population correlation")
axes[2].scatter(week, height - rep.mean(0), alpha=0.4)
axes[2].axhline(0, color="k", lw=1)
axes[2].set(xlabel="Week", ylabel="Residual (cm)")
fig.savefig("seedlings.png", dpi=120, bbox_inches="tight")
