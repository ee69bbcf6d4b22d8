"""Ordered logistic regression of job satisfaction."""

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
# PyMC counts categories from 0.
satisfaction = survey["satjob"].to_numpy().astype(int) - 1

coords = {"predictor": predictors, "boundary": ["1|2", "2|3", "3|4"], "person": np.arange(len(x))}
with pm.Model(coords=coords):
    slope = pm.Normal("slope", 0, 1, dims="predictor")
    ordered = pm.distributions.transforms.ordered
    cutpoints = pm.Normal("cutpoints", [-2, -1, 0], 2, transform=ordered, dims="boundary")
    pm.OrderedLogistic(
        "satjob",
        pm.math.dot(x, slope),
        cutpoints,
        compute_p=False,
        observed=satisfaction,
        dims="person",
    )

    idata = pm.sample(1000, chains=4, nuts_sampler="nutpie", random_seed=2)
    idata.to_netcdf("results.nc")
    pm.compute_log_likelihood(idata)

raw = survey.select(predictors).to_numpy()
slopes, cuts = idata.posterior["slope"].values, idata.posterior["cutpoints"].values


def very_satisfied(column, value):
    rows = raw.astype(float)
    rows[:, column] = value
    eta = slopes @ ((rows - raw.mean(axis=0)) / raw.std(axis=0)).T
    return special.expit(eta - cuts[..., -1:]).mean(axis=-1)


at_most = special.expit(cuts[..., None] - (slopes @ x.T)[..., None, :]).mean(axis=-1)
runs = ("chain", "draw")
idata.posterior["answer_shares"] = xr.Variable(
    (*runs, "answer"), np.diff(at_most, prepend=0, append=1)
)
idata.posterior["low_mood_effect"] = xr.Variable(runs, very_satisfied(0, 3) - very_satisfied(0, 1))
idata.posterior["age_effect"] = xr.Variable(runs, very_satisfied(1, 60) - very_satisfied(1, 30))
idata.posterior["sex_effect"] = xr.Variable(runs, very_satisfied(2, 2) - very_satisfied(2, 1))
idata.to_netcdf("results.nc")

print("Slopes are log odds of higher satisfaction, per standard deviation.")
print(az.summary(idata))
print("Divergences:", int(idata.sample_stats["diverging"].sum()))
