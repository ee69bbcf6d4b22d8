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

age_mean, age_sd = age.mean(), age.std()
X = np.column_stack([mood - 2, (age - age_mean) / (2 * age_sd), sex - 1.5])

with pm.Model():
    cut = pm.Normal(
        "cut",
        [-2, -1, 0],
        2.5,
        shape=3,
        transform=pm.distributions.transforms.ordered,
        initval=np.array([-3.0, -1.5, 0.0]),
    )
    b = pm.Normal("b", 0, 1, shape=3)
    pm.OrderedLogistic("satjob", eta=pt.dot(X, b), cutpoints=cut, compute_p=False, observed=y)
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


def shares(column=None, value=None):
    Z = X.copy()
    if column is not None:
        Z[:, column] = value
    eta = post["b"] @ Z.T
    cdf = special.expit(post["cut"][..., None, :] - eta[..., None]).mean(-2)
    return np.diff(cdf, axis=-1, prepend=0, append=1)


def contrast(column, high, low):
    return (shares(column, high) - shares(column, low))[..., 3]


out = {
    "answer_shares": shares(),
    "low_mood_effect": contrast(0, 3 - 2, 1 - 2),
    "age_effect": contrast(1, (60 - age_mean) / age_sd, (30 - age_mean) / age_sd),
    "sex_effect": contrast(2, 0.5, -0.5),
}

for name, value in out.items():
    dims = ("chain", "draw", *tuple(f"{name}_dim_{i}" for i in range(value.ndim - 2)))
    idata["posterior"][name] = xr.DataArray(value, dims=dims)
idata.to_netcdf("results.nc")
print(az.summary(idata, var_names=list(out)))
print("divergences:", int(idata.sample_stats["diverging"].sum()))
