import arviz as az
import numpy as np
import polars as pl
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from scipy import special

df = pl.read_csv("data/gss_2022_clean.csv")
y = df["satjob"].to_numpy().astype(int) - 1
mood = df["hlthdep"].to_numpy().astype(int)
age = df["age"].to_numpy()
sex = df["sex"].to_numpy()

with pm.Model():
    base = pm.Dirichlet("base", np.ones(4))
    cut = pm.Deterministic("cut", pm.math.probit(pt.cumsum(base)[:3]))
    steps = pm.Dirichlet("steps", 2 * np.ones(4))
    b = pm.Normal("b", 0, [1.5, 0.5, 0.7], shape=3)
    curve = pm.Deterministic("curve", b[0] * pt.cumsum(steps))
    eta = (
        pt.concatenate([pt.zeros(1), curve])[mood - 1] + b[1] * (age - 45) / 15 + b[2] * (sex - 1.5)
    )
    pm.OrderedProbit("satjob", eta=eta, cutpoints=cut, compute_p=False, observed=y)
    idata = pm.sample(
        600,
        tune=500,
        chains=2,
        cores=1,
        target_accept=0.9,
        nuts_sampler="nutpie",
        random_seed=11,
        progressbar=False,
    )
post = {k: v.values for k, v in idata.posterior.data_vars.items()}
level = np.pad(post["curve"], ((0, 0), (0, 0), (1, 0)))


def shares(mood=mood, age=age, sex=sex):
    eta = (
        level[..., mood - 1]
        + post["b"][..., 1:2] * (age - 45) / 15
        + post["b"][..., 2:3] * (sex - 1.5)
    )
    cdf = special.ndtr(post["cut"][..., None, :] - eta[..., None]).mean(-2)
    return np.diff(cdf, axis=-1, prepend=0, append=1)


def top(**changes):
    return shares(**changes)[..., 3]


one = np.ones(len(y), int)
out = {
    "answer_shares": shares(),
    "low_mood_effect": top(mood=3 * one) - top(mood=one),
    "age_effect": top(age=60 * one) - top(age=30 * one),
    "sex_effect": top(sex=2 * one) - top(sex=one),
}

for name, value in out.items():
    dims = ("chain", "draw", *tuple(f"{name}_dim_{i}" for i in range(value.ndim - 2)))
    idata["posterior"][name] = xr.DataArray(value, dims=dims)
idata.to_netcdf("results.nc")
print(az.summary(idata, var_names=list(out)))
print("divergences:", int(idata.sample_stats["diverging"].sum()))
