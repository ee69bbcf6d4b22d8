import arviz as az
import numpy as np
import polars as pl
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from scipy import special

rng = np.random.default_rng(7)
df = pl.read_csv("data/answers.csv").sort("student", "question")
Y = df["correct"].to_numpy().reshape(200, 15)
questions, students = np.array([1, 4, 7, 11, 14]) - 1, np.array([1, 2, 5, 6]) - 1

nodes = np.linspace(-4.5, 4.5, 37)
log_w = special.log_softmax(-0.5 * nodes**2)
Yf = Y.astype(float)
with pm.Model():
    a = pm.Gamma("a", 1.5, 0.9, shape=15)
    d = pm.Normal("d", 0, 2.5, shape=15)
    eta = a[:, None] * nodes + d[:, None]
    pm.Potential(
        "answers", pt.logsumexp(pt.dot(Yf, eta) - pt.softplus(eta).sum(0) + log_w, axis=1).sum()
    )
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
a, d = post["a"], post["d"]
fine = np.linspace(-5, 5, 501)
theta = np.empty((*a.shape[:2], 200))
for i in np.ndindex(a.shape[:2]):
    eta = a[i][:, None] * fine + d[i][:, None]
    cdf = special.softmax(Yf @ eta - np.logaddexp(0, eta).sum(0) - 0.5 * fine**2, axis=1).cumsum(1)
    theta[i] = fine[(cdf < rng.random((200, 1))).sum(1)] + rng.uniform(-0.01, 0.01, 200)


def chance(ability):
    return special.expit(a * ability + d)[..., questions]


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
