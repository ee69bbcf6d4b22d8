"""Cumulative-logit model of job satisfaction."""

import arviz as az
import numpy as np
import polars as pl
import pymc as pm
import xarray as xr
from scipy import special

df = pl.read_csv("data/gss_2022_clean.csv")
# Categories from 0 (very dissatisfied) to 3 (very satisfied)
y = df["satjob"].to_numpy().astype(int) - 1
names = ["hlthdep", "age", "sex"]
X = df.select(names).to_numpy()
X = (X - X.mean(0)) / X.std(0)

coords = {"predictor": names, "boundary": range(3), "obs": range(len(y))}
with pm.Model(coords=coords) as model:
    beta = pm.Normal("beta", 0, 1, dims="predictor")
    cutpoints = pm.Normal(
        "cutpoints",
        np.linspace(-2, 1, 3),
        2,
        dims="boundary",
        transform=pm.distributions.transforms.ordered,
    )
    pm.OrderedLogistic(
        "y", eta=pm.math.dot(X, beta), cutpoints=cutpoints, compute_p=False, observed=y, dims="obs"
    )
    idata = pm.sample(1000, chains=4, nuts_sampler="nutpie", random_seed=2)
    idata.to_netcdf("results.nc")
    pm.compute_log_likelihood(idata)

raw = df.select(names).to_numpy()
slopes, cuts = idata.posterior["beta"].values, idata.posterior["cutpoints"].values


def very_satisfied(column, value):
    rows = raw.astype(float)
    rows[:, column] = value
    eta = slopes @ ((rows - raw.mean(axis=0)) / raw.std(axis=0)).T
    return special.expit(eta - cuts[..., -1:]).mean(axis=-1)


at_most = special.expit(cuts[..., None] - (slopes @ X.T)[..., None, :]).mean(axis=-1)
runs = ("chain", "draw")
idata.posterior["answer_shares"] = xr.Variable(
    (*runs, "answer"), np.diff(at_most, prepend=0, append=1)
)
idata.posterior["low_mood_effect"] = xr.Variable(runs, very_satisfied(0, 3) - very_satisfied(0, 1))
idata.posterior["age_effect"] = xr.Variable(runs, very_satisfied(1, 60) - very_satisfied(1, 30))
idata.posterior["sex_effect"] = xr.Variable(runs, very_satisfied(2, 2) - very_satisfied(2, 1))
idata.to_netcdf("results.nc")

print(az.summary(idata))
print("divergences:", int(idata.sample_stats["diverging"].sum()))
