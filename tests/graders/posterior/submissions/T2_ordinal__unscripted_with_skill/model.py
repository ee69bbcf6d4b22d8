"""Ordered logistic regression of job satisfaction on low mood, age and sex."""

import arviz as az
import matplotlib

matplotlib.use("Agg")
import matplotlib.pyplot as plt
import numpy as np
import polars as pl
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from scipy import special

SEED = 42

df = pl.read_csv("data/gss_2022_clean.csv").select("satjob", "hlthdep", "age", "sex")
y = df["satjob"].to_numpy().astype(int) - 1  # 0..3
dep = df["hlthdep"].to_numpy().astype(int) - 1  # 0..4
age = df["age"].to_numpy()
age_dec = (age - age.mean()) / 10  # decades from the mean
female = (df["sex"].to_numpy() == 2).astype(float)

labels = ["very dissatisfied", "a little dissatisfied", "moderately satisfied", "very satisfied"]
coords = {
    "obs": np.arange(len(y)),
    "threshold": ["1|2", "2|3", "3|4"],
    "dep_step": ["1-2", "2-3", "3-4", "4-5"],
    "dep_level": [1, 2, 3, 4, 5],
}

with pm.Model(coords=coords) as model:
    cutpoints = pm.Normal(
        "cutpoints",
        mu=[-2, -1, 0],
        sigma=2,
        transform=pm.distributions.transforms.ordered,
        initval=np.array([-2.0, -1.0, 0.0]),
        dims="threshold",
    )

    # Low mood is itself ordinal, so it gets a monotonic effect: b_dep is the whole
    # "never" to "very often" contrast, shared out among the four steps.
    b_dep = pm.Normal("b_dep", 0, 1.5)
    dep_share = pm.Dirichlet("dep_share", a=np.full(4, 2.0), dims="dep_step")
    dep_effect = pm.Deterministic(
        "dep_effect", b_dep * pt.concatenate([pt.zeros(1), pt.cumsum(dep_share)]), dims="dep_level"
    )
    b_age = pm.Normal("b_age", 0, 0.5)
    b_female = pm.Normal("b_female", 0, 1)

    eta = dep_effect[dep] + b_age * age_dec + b_female * female
    pm.OrderedLogistic(
        "satjob", eta=eta, cutpoints=cutpoints, observed=y, compute_p=False, dims="obs"
    )

    # Forward sampling ignores the ordered transform, so sort the cutpoints by hand
    c0, eta0 = pm.draw([cutpoints, eta], draws=500, random_seed=SEED)
    cdf0 = 1 / (1 + np.exp(eta0[:, :, None] - np.sort(c0, axis=1)[:, None, :]))
    print("Prior category shares:", np.diff(cdf0.mean((0, 1)), prepend=0, append=1).round(2))

    idata = pm.sample(
        draws=1000, tune=1000, chains=4, target_accept=0.9, random_seed=SEED, progressbar=False
    )
idata.to_netcdf("results.nc")

# Convergence
summary = az.summary(idata, var_names=["b_dep", "b_age", "b_female", "dep_share", "cutpoints"])
print(summary.to_string())
print(f"\nDivergences: {int(idata.sample_stats['diverging'].sum())}")

# Effects
post = idata.posterior
print("\nOdds ratios for higher satisfaction (median, 95% interval)")
effects = {f"Low mood {k} vs 1": post["dep_effect"].sel(dep_level=k) for k in [2, 3, 4, 5]}
effects |= {"Age, per 10 years": post["b_age"], "Female vs male": post["b_female"]}
for name, d in effects.items():
    lo, med, hi = np.exp(np.percentile(d.values, [2.5, 50, 97.5]))
    print(f"  {name:<20} {med:.2f} [{lo:.2f}, {hi:.2f}]  P(OR > 1) = {(d.values > 0).mean():.3f}")

print("\nP(very satisfied) by low mood, averaged over the sample's age and sex")
base = (
    post["b_age"].values.reshape(-1, 1) * age_dec + post["b_female"].values.reshape(-1, 1) * female
)
top = post["cutpoints"].sel(threshold="3|4").values.reshape(-1, 1)
for k in coords["dep_level"]:
    e = base + post["dep_effect"].sel(dep_level=k).values.reshape(-1, 1)
    p = (1 / (1 + np.exp(top - e))).mean(1)
    print(f"  {k}: {p.mean():.2f} {np.percentile(p, [2.5, 97.5]).round(2)}")

# Posterior predictive check, by mood level (this also probes proportional odds)
with model:
    pm.sample_posterior_predictive(
        idata, extend_inferencedata=True, random_seed=SEED, progressbar=False
    )

d = {name: values.to_numpy() for name, values in idata.posterior.data_vars.items()}


def shares(mood, years, sex):
    eta = (
        d["dep_effect"][..., mood.astype(int) - 1]
        + d["b_age"][..., None] * (years - age.mean()) / 10
        + d["b_female"][..., None] * (sex == 2)
    )
    at_most = special.expit(d["cutpoints"][..., None] - eta[..., None, :]).mean(axis=-1)
    return np.diff(at_most, prepend=0, append=1)


mood, years, sex = (df[c].to_numpy() for c in ("hlthdep", "age", "sex"))
one, runs = np.ones(len(df)), ("chain", "draw")
idata.posterior["answer_shares"] = xr.Variable((*runs, "answer"), shares(mood, years, sex))
idata.posterior["low_mood_effect"] = xr.Variable(
    runs, (shares(3 * one, years, sex) - shares(one, years, sex))[..., 3]
)
idata.posterior["age_effect"] = xr.Variable(
    runs, (shares(mood, 60 * one, sex) - shares(mood, 30 * one, sex))[..., 3]
)
idata.posterior["sex_effect"] = xr.Variable(
    runs, (shares(mood, years, 2 * one) - shares(mood, years, one))[..., 3]
)
idata.to_netcdf("results.nc")

y_rep = idata.posterior_predictive["satjob"].values.reshape(-1, len(y))
fig, axes = plt.subplots(1, 5, figsize=(14, 3))
print("\nObserved counts [95% predictive interval]")
for k, ax in enumerate(axes):
    obs = np.bincount(y[dep == k], minlength=4)
    rep = np.stack([(y_rep[:, dep == k] == c).sum(1) for c in range(4)], axis=1)
    lo, med, hi = np.percentile(rep, [2.5, 50, 97.5], axis=0)
    print(
        f"  mood {k + 1}: " + "  ".join(f"{o} [{a:.0f}, {b:.0f}]" for o, a, b in zip(obs, lo, hi))
    )
    ax.bar(range(1, 5), obs, color="lightgrey")
    ax.errorbar(range(1, 5), med, [med - lo, hi - med], fmt="o")
    ax.set(title=f"hlthdep = {k + 1}", xlabel="satjob", xticks=range(1, 5))
fig.savefig("ppc.png", dpi=120, bbox_inches="tight")
