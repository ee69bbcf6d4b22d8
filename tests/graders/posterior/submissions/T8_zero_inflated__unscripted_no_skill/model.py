"""Zero-inflated negative binomial model of newt presence and catch rate."""

import arviz as az
import numpy as np
import polars as pl
import pymc as pm

SEED = 500

df = pl.read_csv("data/ponds.csv")
y = df["newts"].to_numpy()
nights = df["nights"].to_numpy()
fish = df["fish"].to_numpy()
veg = df["vegetation"].to_numpy()

with pm.Model(coords={"pond": np.arange(len(y))}) as model:
    # Presence
    a_presence = pm.Normal("a_presence", 0, 1.5)
    b_fish = pm.Normal("b_fish", 0, 1.5)
    psi = pm.math.sigmoid(a_presence + b_fish * fish)

    # Catch where newts are present, with nights as the exposure
    a_rate = pm.Normal("a_rate", 0, 1.5)  # log nightly catch at 50% cover
    b_veg = pm.Normal("b_veg", 0, 1.5)
    mu = nights * pm.math.exp(a_rate + b_veg * (veg - 0.5))

    # Allow extra-Poisson variation, which could otherwise be mistaken for absence
    overdispersion = pm.HalfNormal("overdispersion", 1)
    alpha = 1 / overdispersion**2

    pm.ZeroInflatedNegativeBinomial("newts", psi=psi, mu=mu, alpha=alpha, observed=y, dims="pond")

    pm.Deterministic("share_with_newts", psi.mean())
    pm.Deterministic("presence_no_fish", pm.math.sigmoid(a_presence))
    pm.Deterministic("presence_fish", pm.math.sigmoid(a_presence + b_fish))

    # Expected number of ponds that hold newts although the trap was empty
    missed = psi * (alpha / (alpha + mu)) ** alpha
    pm.Deterministic("n_missed", ((y == 0) * missed / (missed + 1 - psi)).sum())
    pm.Deterministic(
        "fish_effect", pm.math.sigmoid(a_presence + b_fish) - pm.math.sigmoid(a_presence)
    )
    pm.Deterministic("nightly_catch", pm.math.exp(a_rate))
    pm.Deterministic("vegetation_effect", pm.math.exp(0.6 * b_veg))

    idata = pm.sample(
        draws=1000,
        tune=1000,
        chains=4,
        cores=1,
        target_accept=0.9,
        random_seed=SEED,
        progressbar=False,
    )
    pm.sample_posterior_predictive(
        idata, extend_inferencedata=True, random_seed=SEED, progressbar=False
    )

idata.to_netcdf("results.nc")
post = idata.posterior

summary = az.summary(idata, round_to=3)
print(summary.to_string())
print("\nDivergences:", int(idata.sample_stats["diverging"].sum()))
print("Max R-hat:", summary["r_hat"].max())
print(f"Min ESS: bulk {summary['ess_bulk'].min():.0f}, tail {summary['ess_tail'].min():.0f}")

print("\nPosterior median [95% interval]")
for label, d in {
    "Share of ponds with newts": post["share_with_newts"],
    "Presence without fish": post["presence_no_fish"],
    "Presence with fish": post["presence_fish"],
    "Fish odds ratio": np.exp(post["b_fish"]),
    "Nightly catch at 50% cover": np.exp(post["a_rate"]),
    "Rate ratio, +10 points cover": np.exp(0.1 * post["b_veg"]),
    "Rate ratio, full vs no cover": np.exp(post["b_veg"]),
    "Occupied ponds with no catch": post["n_missed"],
}.items():
    lo, med, hi = np.quantile(d.values, [0.025, 0.5, 0.975])
    print(f"{label:30s} {med:.3f} [{lo:.3f}, {hi:.3f}]")
print(f"Share of ponds with a catch: {(y > 0).mean():.3f}")

print("\nPosterior predictive checks: observed, replicated 95% range")
y_rep = idata.posterior_predictive["newts"].values.reshape(-1, len(y))
for name, f in {
    "zeros": lambda a: (a == 0).sum(axis=-1),
    "mean": lambda a: a.mean(axis=-1),
    "sd": lambda a: a.std(axis=-1),
    "max": lambda a: a.max(axis=-1),
}.items():
    print(f"{name:6s} {f(y):.2f}", np.quantile(f(y_rep), [0.025, 0.975]).round(2))
