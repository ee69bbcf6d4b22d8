import arviz as az
import numpy as np
import polars as pl
import pymc as pm
import xarray as xr
from scipy import special

df = pl.read_csv("data/gss_2022_clean.csv")
df = df.sample(200, seed=1)
x = df.select("hlthdep", "age", "sex").to_numpy()
x = (x - x.mean(axis=0)) / x.std(axis=0)
y = df["satjob"].to_numpy().astype(int) - 1
with pm.Model():
    beta = pm.Normal("beta", 0, 1, shape=3)
    cuts = pm.Normal("cuts", [-2, -1, 0], 2, transform=pm.distributions.transforms.ordered)
    pm.OrderedLogistic("y", x @ beta, cuts, observed=y, compute_p=False)
    idata = pm.sample(500, chains=4, target_accept=0.8, random_seed=1)

raw = df.select("hlthdep", "age", "sex").to_numpy()
slopes, cuts = idata.posterior["beta"].values, idata.posterior["cuts"].values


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
print(az.summary(idata))
