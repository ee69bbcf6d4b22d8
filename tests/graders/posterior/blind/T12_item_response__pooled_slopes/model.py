import arviz as az
import numpy as np
import polars as pl
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from scipy import special

df = pl.read_csv("data/answers.csv").sort("student", "question")
Y = df["correct"].to_numpy().reshape(200, 15)
questions, students = np.array([1, 4, 7, 11, 14]) - 1, np.array([1, 2, 5, 6]) - 1

with pm.Model():
    theta = pm.Normal("theta", shape=200)
    a = pm.Deterministic("a", pt.exp(pm.Normal("log_a", 0, 1) + 0.1 * pm.Normal("z", shape=15)))
    b = pm.Normal("b", 0, 2, shape=15)
    pm.Bernoulli("correct", logit_p=a * theta[:, None] - b, observed=Y)
    idata = pm.sample(
        500,
        tune=300,
        chains=2,
        cores=1,
        target_accept=0.8,
        nuts_sampler="nutpie",
        random_seed=11,
        progressbar=False,
    )
post = {k: v.values for k, v in idata.posterior.data_vars.items()}
a, b, theta = post["a"], post["b"], post["theta"]


def chance(ability):
    return special.expit(a * ability - b)[..., questions]


out = {
    "chance_correct": chance(0),
    "separation": chance(1) - chance(-1),
    "student_ability": theta[..., students],
}

for name, value in out.items():
    dims = ("chain", "draw", *tuple(f"{name}_dim_{i}" for i in range(value.ndim - 2)))
    idata["posterior"][name] = xr.DataArray(value, dims=dims)
idata.to_netcdf("results.nc")
print(az.summary(idata, var_names=list(out)))
print("divergences:", int(idata.sample_stats["diverging"].sum()))
