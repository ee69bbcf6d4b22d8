"""The four ordered answers are treated as measurements with Gaussian noise."""

import arviz as az
import numpy as np
import polars as pl
import pymc as pm
import xarray as xr
from scipy import special

survey = pl.read_csv("data/gss_2022_clean.csv")
predictors = ["hlthdep", "age", "sex"]
x = survey.select(predictors).to_numpy()
x = (x - x.mean(axis=0)) / x.std(axis=0)

with pm.Model():
    intercept = pm.Normal("intercept", 0, 5)
    slope = pm.Normal("slope", 0, 1, shape=3)
    noise = pm.HalfNormal("noise", 1)
    pm.Normal(
        "satjob", intercept + pm.math.dot(x, slope), noise, observed=survey["satjob"].to_numpy()
    )
    idata = pm.sample(500, chains=2, random_seed=2)

raw = survey.select(predictors).to_numpy()
draws = {name: idata.posterior[name].values for name in ("intercept", "slope", "noise")}


def shares(rows):
    mean = draws["intercept"][..., None] + draws["slope"] @ ((rows - raw.mean(0)) / raw.std(0)).T
    at_most = [special.ndtr((edge - mean) / draws["noise"][..., None]) for edge in (1.5, 2.5, 3.5)]
    return np.diff(np.stack(at_most, axis=-1).mean(axis=2), prepend=0, append=1)


def very_satisfied(column, value):
    return shares(np.where(np.arange(3) == column, value, raw))[..., -1]


runs = ("chain", "draw")
idata.posterior["answer_shares"] = xr.Variable((*runs, "answer"), shares(raw))
idata.posterior["low_mood_effect"] = xr.Variable(runs, very_satisfied(0, 3) - very_satisfied(0, 1))
idata.posterior["age_effect"] = xr.Variable(runs, very_satisfied(1, 60) - very_satisfied(1, 30))
idata.posterior["sex_effect"] = xr.Variable(runs, very_satisfied(2, 2) - very_satisfied(2, 1))
idata.to_netcdf("results.nc")
print(az.summary(idata))
