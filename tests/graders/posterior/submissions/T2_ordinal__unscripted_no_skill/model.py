"""Ordered logistic regression of job satisfaction on low mood, age and sex."""

import arviz as az
import numpy as np
import polars as pl
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from scipy import special
from scipy.special import expit

SEED = 2022

df = pl.read_csv("data/gss_2022_clean.csv", columns=["satjob", "hlthdep", "age", "sex"])
y = df["satjob"].to_numpy().astype(int) - 1
dep = df["hlthdep"].to_numpy().astype(int) - 1
age = df["age"].to_numpy()
age10 = (age - age.mean()) / 10  # decades from the mean age
female = (df["sex"].to_numpy() == 2).astype(float)

coords = {
    "obs": np.arange(len(y)),
    "cut": ["1|2", "2|3", "3|4"],
    "step": ["1-2", "2-3", "3-4", "4-5"],
    "level": [1, 2, 3, 4, 5],
}

with pm.Model(coords=coords) as model:
    cutpoints = pm.Normal(
        "cutpoints",
        mu=[-2, -1, 0],
        sigma=2,
        dims="cut",
        transform=pm.distributions.transforms.ordered,
    )

    # Low mood is ordinal, so it gets a monotonic effect: b_dep is the whole
    # "never" to "very often" contrast and share splits it over the four steps.
    b_dep = pm.Normal("b_dep", 0, 1.5)
    share = pm.Dirichlet("share", np.full(4, 2.0), dims="step")
    dep_effect = pm.Deterministic(
        "dep_effect", b_dep * pt.concatenate([pt.zeros(1), pt.cumsum(share)]), dims="level"
    )
    b_age = pm.Normal("b_age", 0, 0.5)
    b_female = pm.Normal("b_female", 0, 1)

    eta = dep_effect[dep] + b_age * age10 + b_female * female
    pm.OrderedLogistic(
        "satjob", eta=eta, cutpoints=cutpoints, observed=y, compute_p=False, dims="obs"
    )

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

summary = az.summary(
    idata, var_names=["b_dep", "b_age", "b_female", "share", "cutpoints"], round_to=3
)
print(summary.to_string())
print("\nDivergences:", int(idata.sample_stats["diverging"].sum()))
print("Max R-hat:", summary["r_hat"].max())
print("Min ESS (bulk, tail):", summary["ess_bulk"].min(), summary["ess_tail"].min())


def draws(name):
    x = idata.posterior[name].values
    return x.reshape(-1, *x.shape[2:])


def fmt(x):
    lo, med, hi = np.quantile(x, [0.025, 0.5, 0.975])
    return f"{med:.2f} [{lo:.2f}, {hi:.2f}]"


print("\nOdds ratios for higher satisfaction, median [95% interval]")
for name, label in [
    ("b_dep", "Low mood, very often vs never"),
    ("b_age", "Age, per 10 years"),
    ("b_female", "Female vs male"),
]:
    b = draws(name)
    print(f"{label:32s} {fmt(np.exp(b))}  P(OR > 1) = {(b > 0).mean():.3f}")


def p_very_satisfied(dep=dep, age10=age10, female=female):
    """P(very satisfied) for each draw, averaged over the sample."""
    eta = (
        draws("dep_effect")[:, dep]
        + draws("b_age")[:, None] * age10
        + draws("b_female")[:, None] * female
    )
    return expit(eta - draws("cutpoints")[:, [2]]).mean(axis=1)


print("\nAverage P(very satisfied)")
for k in range(5):
    print(f"hlthdep = {k + 1}:", fmt(p_very_satisfied(dep=np.full_like(dep, k))))
print("Change for +10 years:", fmt(p_very_satisfied(age10=age10 + 1) - p_very_satisfied()))
print("Female minus male:", fmt(p_very_satisfied(female=1) - p_very_satisfied(female=0)))

print("\nPosterior predictive check: observed count (95% range) for satjob 1-4")
y_rep = idata.posterior_predictive["satjob"].values.reshape(-1, len(y))
for k in range(5):
    cells = []
    for j in range(4):
        lo, hi = np.quantile((y_rep[:, dep == k] == j).sum(axis=1), [0.025, 0.975])
        cells.append(f"{(y[dep == k] == j).sum():3d} ({lo:.0f}-{hi:.0f})")
    print(f"hlthdep = {k + 1}:", "  ".join(cells))
