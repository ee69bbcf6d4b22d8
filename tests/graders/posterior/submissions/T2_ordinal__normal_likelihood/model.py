"""Job satisfaction (four ordered levels) on depression, age and sex."""

import arviz as az
import numpy as np
import polars as pl
import pymc as pm
import xarray as xr
from scipy import special

df = pl.read_csv("data/gss_2022_clean.csv")
y = df["satjob"].to_numpy()
names = ["hlthdep", "age", "sex"]
X = df.select(names).to_numpy()
X = (X - X.mean(0)) / X.std(0)

with pm.Model(coords={"predictor": names, "obs": range(len(y))}):
    intercept = pm.Normal("intercept", 2.5, 1)
    beta = pm.Normal("beta", 0, 1, dims="predictor")
    sigma = pm.HalfNormal("sigma", 1)
    pm.Normal("y", intercept + pm.math.dot(X, beta), sigma, observed=y, dims="obs")
    idata = pm.sample(1000, chains=4, nuts_sampler="nutpie", random_seed=2)
    pm.compute_log_likelihood(idata)


d = {name: values.to_numpy() for name, values in idata.posterior.data_vars.items()}
d["cuts"] = np.array([1.5, 2.5, 3.5]) / d["sigma"][..., None]
raw = df.select(names).to_numpy()


def shares(mood, years, sex):
    eta = (
        d["intercept"][..., None]
        + d["beta"] @ ((np.array([mood, years, sex]).T - raw.mean(0)) / raw.std(0)).T
    ) / d["sigma"][..., None]
    at_most = special.ndtr(d["cuts"][..., None] - eta[..., None, :]).mean(axis=-1)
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
# The scale has thresholds at 1.5, 2.5 and 3.5
print(az.summary(idata))
