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

    b_dep = pm.Normal("b_dep", 0, 1.5, dims="step")
    dep_effect = pm.Deterministic("dep_effect", pt.concatenate([pt.zeros(1), b_dep]), dims="level")
    b_age = pm.Normal("b_age", 0, 0.5)
    b_female = pm.Normal("b_female", 0, 1)

    eta = dep_effect[dep] + b_age * age10 + b_female * female
    pm.OrderedLogistic(
        "satjob", eta=eta, cutpoints=cutpoints, observed=y, compute_p=False, dims="obs"
    )

    idata = pm.sample(
        draws=1000,
        tune=1000,
        chains=2,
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
