"""Weibull accelerated failure time model for right-censored pump lifetimes."""

import arviz as az
import matplotlib

matplotlib.use("Agg")
import matplotlib.pyplot as plt
import numpy as np
import polars as pl
import pymc as pm

SEED = 42

df = pl.read_csv("data/pumps.csv")
months, seal, load = (df[c].to_numpy() for c in ["months", "new_seal", "load"])
failed = df["failed"].to_numpy() == 1
# A pump that is still running is censored at its own age
upper = np.where(failed, np.inf, months)

with pm.Model(coords={"pump": np.arange(len(df))}) as model:
    intercept = pm.Normal("intercept", np.log(24), 1)  # log scale: standard seal, load 0.5
    b_seal = pm.Normal("b_seal", 0, 1)
    b_load = pm.Normal("b_load", 0, 1.5)
    k = pm.LogNormal("k", 0, 0.6)  # Weibull shape: above 1, risk rises with age

    scale = pm.math.exp(intercept + b_seal * seal + b_load * (load - 0.5))
    pm.Censored(
        "months",
        pm.Weibull.dist(alpha=k, beta=scale),
        lower=None,
        upper=upper,
        observed=months,
        dims="pump",
    )

    pm.Deterministic("median_lifetime", pm.math.exp(intercept + b_seal) * np.log(2) ** (1 / k))
    pm.Deterministic("median_life_standard_load_05", pm.math.exp(intercept) * np.log(2) ** (1 / k))
    pm.Deterministic("life_ratio_seal", pm.math.exp(b_seal))
    pm.Deterministic("life_ratio_load_plus_01", pm.math.exp(0.1 * b_load))

    prior = pm.sample_prior_predictive(draws=500, var_names=["median_lifetime"], random_seed=SEED)
    print(
        "Prior median life 5/50/95%:",
        np.percentile(prior.prior["median_lifetime"].values, [5, 50, 95]).round(),
    )
    pm.Deterministic("seal_effect", pm.math.exp(b_seal))
    pm.Deterministic("load_effect", pm.math.exp(0.4 * b_load))
    first_year = (12 / pm.math.exp(intercept + b_seal)) ** k
    pm.Deterministic(
        "ageing", (1 - pm.math.exp(first_year * (1 - 2**k))) / (1 - pm.math.exp(-first_year))
    )

    idata = pm.sample(
        draws=1000, tune=1000, chains=4, nuts_sampler="nutpie", random_seed=SEED, progressbar=False
    )
idata.to_netcdf("results.nc")

print(az.summary(idata, ci_prob=0.95, round_to=3).to_string())
print(f"\nDivergences: {int(idata.sample_stats['diverging'].sum())}")
print(f"P(risk rises with age) = {float((idata.posterior['k'] > 1).mean()):.3f}")


def kaplan_meier(t, event, grid):
    order = np.lexsort((~event, t))
    surv = np.cumprod(1 - event[order] / np.arange(len(t), 0, -1))
    return np.r_[1, surv][np.searchsorted(t[order], grid, side="right")]


# Predictive check. The censoring ages of failed pumps are unknown, so compare the
# model's survival curves with Kaplan-Meier estimates instead of the raw times.
a, bs, bl, kk = (
    idata.posterior[v].values.reshape(-1, 1)[::8] for v in ["intercept", "b_seal", "b_load", "k"]
)
scales = np.exp(a + bs * seal + bl * (load - 0.5))
grid = np.arange(0, 35.5, 0.5)
fig, ax = plt.subplots(figsize=(7, 4.5))
print("\nSurvival: Kaplan-Meier vs model [95% interval]")
for s, label in enumerate(["Standard seal", "New seal"]):
    m = seal == s
    curves = np.stack([np.exp(-((t / scales[:, m]) ** kk)).mean(1) for t in grid], axis=1)
    lo, med, hi = np.percentile(curves, [2.5, 50, 97.5], axis=0)
    km = kaplan_meier(months[m], failed[m], grid)
    ax.fill_between(grid, lo, hi, alpha=0.3, color=f"C{s}")
    ax.step(grid, km, where="post", color=f"C{s}", label=label)
    for i in np.searchsorted(grid, [6, 12, 18, 24, 30]):
        print(
            f"  {label}, {grid[i]:.0f} months: {km[i]:.2f} vs {med[i]:.2f} [{lo[i]:.2f}, {hi[i]:.2f}]"
        )
ax.set(
    xlabel="Months", ylabel="Share still running", title="Kaplan-Meier (lines) and model (bands)"
)
ax.legend()
fig.savefig("survival.png", dpi=120, bbox_inches="tight")
