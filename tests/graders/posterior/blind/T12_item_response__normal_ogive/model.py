import arviz as az
import numpy as np
import polars as pl
import pymc as pm
import xarray as xr
from scipy import special

df = pl.read_csv("data/answers.csv").sort("student", "question")
Y = df["correct"].to_numpy().reshape(200, 15)
questions, students = np.array([1, 4, 7, 11, 14]) - 1, np.array([1, 2, 5, 6]) - 1

with pm.Model():
    theta = pm.Normal("theta", shape=200)
    typical = pm.Normal("typical", -0.3, 0.7)
    spread = pm.HalfNormal("spread", 0.8)
    a = pm.LogNormal("a", typical, spread, shape=15)
    d = pm.Normal("d", 0, 1.5, shape=15)
    signed = (2 * Y - 1) * (theta[:, None] * a + d)
    pm.Potential("answers", pm.logcdf(pm.Normal.dist(), signed).sum())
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
a, d, theta = post["a"], post["d"], post["theta"]


def chance(ability):
    return special.ndtr(a * ability + d)[..., questions]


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
