import arviz as az
import numpy as np
import polars as pl
import pymc as pm
import xarray as xr
from scipy import special

df = pl.read_csv("data/gss_2022_clean.csv")
y = df["satjob"].to_numpy().astype(int) - 1
mood = df["hlthdep"].to_numpy().astype(int)
age = df["age"].to_numpy()
sex = df["sex"].to_numpy()


def design(mood, age, sex):
    return np.column_stack([mood - 2, (age - 45) / 15, sex - 1.5])


X = design(mood, age, sex)
row, step = np.nonzero(y[:, None] >= np.arange(3))
with pm.Model():
    a = pm.Normal("a", 0, 2.5, shape=3)
    common = pm.Normal("common", 0, 1, shape=3)
    departure = pm.Normal("departure", 0, 0.15, shape=(3, 3))
    b = pm.Deterministic("b", common + departure)
    pm.Bernoulli(
        "goes_higher",
        logit_p=a[step] + (X[row] * b[step]).sum(1),
        observed=(y[row] > step).astype(int),
    )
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


def shares(mood=mood, age=age, sex=sex):
    go = special.expit(post["a"][..., None] + post["b"] @ design(mood, age, sex).T)
    above = np.cumprod(go, axis=-2).mean(-1)
    return np.diff(1 - above, axis=-1, prepend=0, append=1)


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
