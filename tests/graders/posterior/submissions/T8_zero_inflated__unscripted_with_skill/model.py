"""Zero-inflated Poisson model of newt catches, with trap nights as exposure."""

import arviz as az
import matplotlib

matplotlib.use("Agg")
import matplotlib.pyplot as plt
import numpy as np
import polars as pl
import pymc as pm

SEED = 42

df = pl.read_csv("data/ponds.csv")
y, nights, fish, veg = (df[c].to_numpy() for c in ["newts", "nights", "fish", "vegetation"])

with pm.Model(coords={"pond": np.arange(len(y))}) as model:
    # Presence. In PyMC, psi is the probability of the count process: newts present.
    a_presence = pm.Normal("a_presence", 0, 1.5)
    b_fish = pm.Normal("b_fish", 0, 1.5)
    psi = pm.math.sigmoid(a_presence + b_fish * fish)

    # Catch per night where newts are present
    a_rate = pm.Normal("a_rate", 0, 1)  # log rate at 50% cover
    b_veg = pm.Normal("b_veg", 0, 1.5)
    mu = nights * pm.math.exp(a_rate + b_veg * (veg - 0.5))

    pm.ZeroInflatedPoisson("newts", psi=psi, mu=mu, observed=y, dims="pond")

    pm.Deterministic("share_with_newts", psi.mean())
    pm.Deterministic("p_present_no_fish", pm.math.sigmoid(a_presence))
    pm.Deterministic("p_present_fish", pm.math.sigmoid(a_presence + b_fish))
    pm.Deterministic("fish_odds_ratio", pm.math.exp(b_fish))
    pm.Deterministic("nightly_rate", pm.math.exp(a_rate))
    pm.Deterministic("rate_ratio_10pt_cover", pm.math.exp(0.1 * b_veg))

    prior = pm.sample_prior_predictive(draws=300, random_seed=SEED)
    print(
        "Prior predictive 50/90/99%:",
        np.percentile(prior.prior_predictive["newts"].values, [50, 90, 99]),
    )
    pm.Deterministic(
        "fish_effect", pm.math.sigmoid(a_presence + b_fish) - pm.math.sigmoid(a_presence)
    )
    pm.Deterministic("nightly_catch", pm.math.exp(a_rate))
    pm.Deterministic("vegetation_effect", pm.math.exp(0.6 * b_veg))

    idata = pm.sample(
        draws=1000, tune=1000, chains=4, nuts_sampler="nutpie", random_seed=SEED, progressbar=False
    )
idata.to_netcdf("results.nc")

print(az.summary(idata, ci_prob=0.95, round_to=3).to_string())
print(f"\nDivergences: {int(idata.sample_stats['diverging'].sum())}")

# Occupied ponds where the trap came up empty
a_p, b_f, a_r, b_v = (
    idata.posterior[v].values.reshape(-1, 1) for v in ["a_presence", "b_fish", "a_rate", "b_veg"]
)
p = 1 / (1 + np.exp(-(a_p + b_f * fish)))
lam = nights * np.exp(a_r + b_v * (veg - 0.5))
p_missed = (p * np.exp(-lam) / (1 - p + p * np.exp(-lam)))[:, y == 0]
missed = np.random.default_rng(SEED).binomial(1, p_missed).sum(1)
print(
    f"Newts caught in {(y > 0).mean():.1%} of ponds; occupied but missed:",
    np.percentile(missed, [2.5, 50, 97.5]),
)

# Posterior predictive checks, including overdispersion
with model:
    pm.sample_posterior_predictive(
        idata, extend_inferencedata=True, random_seed=SEED, progressbar=False
    )
idata.to_netcdf("results.nc")

rep = idata.posterior_predictive["newts"].values.reshape(-1, len(y))
print("\nObserved [95% predictive interval]")
for name, f in {
    "share of zeros": lambda v: (v == 0).mean(-1),
    "sd": lambda v: v.std(-1),
    "max": lambda v: v.max(-1),
}.items():
    print(f"  {name}: {f(y):.2f} {np.percentile(f(rep), [2.5, 97.5]).round(2)}")


def dispersion(v):
    return ((v - lam) ** 2 / lam * (v > 0)).sum(-1) / (v > 0).sum(-1)


print(f"  dispersion of positive counts: p = {(dispersion(rep) > dispersion(y)).mean():.2f}")

ks = np.arange(y.max() + 3)
lo, med, hi = np.percentile([(rep == k).sum(1) for k in ks], [2.5, 50, 97.5], axis=1)
fig, ax = plt.subplots(figsize=(8, 4))
ax.bar(ks, [(y == k).sum() for k in ks], color="lightgrey", label="Observed")
ax.errorbar(ks, med, [med - lo, hi - med], fmt="o", label="Predicted (95%)")
ax.set(xlabel="Newts caught", ylabel="Ponds")
ax.legend()
fig.savefig("ppc.png", dpi=120, bbox_inches="tight")
