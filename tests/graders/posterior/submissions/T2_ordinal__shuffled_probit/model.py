import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from scipy import special

df = pd.read_csv("data/gss_2022_clean.csv").sample(frac=1, random_state=3)
with pm.Model(coords={"person": range(len(df))}):
    mood = pm.Data("mood", df.hlthdep - 2, dims="person")
    decades = pm.Data("decades", (df.age - 40) / 10, dims="person")
    male = pm.Data("male", (df.sex == 1).astype(float), dims="person")
    answer = pm.Data("answer", df.satjob.astype(int) - 1, dims="person")
    b = pm.Normal("b", 0, 1, shape=3)
    first = pm.Normal("first", -2, 1.5)
    gaps = pm.HalfNormal("gaps", 1.5, shape=2)
    cuts = pm.Deterministic("cuts", first + pt.concatenate([[0], gaps.cumsum()]))
    eta = b[0] * mood + b[1] * decades + b[2] * male
    pm.OrderedProbit("y", eta=eta, cutpoints=cuts, observed=answer, dims="person", compute_p=False)
    idata = pm.sample(500, chains=4, target_accept=0.9, random_seed=1)

d = {name: values.to_numpy() for name, values in idata.posterior.data_vars.items()}


def shares(mood, years, sex):
    eta = d["b"] @ np.array([mood - 2, (years - 40) / 10, sex == 1])
    at_most = special.ndtr(d["cuts"][..., None] - eta[..., None, :]).mean(axis=-1)
    return np.diff(at_most, prepend=0, append=1)


mood, years, sex = (df[c].to_numpy() for c in ("hlthdep", "age", "sex"))
one, runs = np.ones(len(df)), ("chain", "draw")
idata.posterior["answer_shares"] = xr.Variable((*runs, "answer"), shares(mood, years, sex))
idata.posterior["low_mood_effect"] = xr.Variable(
    runs, (shares(3 * one, years, sex) - shares(one, years, sex))[..., 3]
)
idata.posterior["age_effect"] = xr.Variable(
    runs, (shares(mood, 60 * one, sex) - shares(mood, 30 * one, sex))[..., 3]
)
idata.posterior["sex_effect"] = xr.Variable(
    runs, (shares(mood, years, 2 * one) - shares(mood, years, one))[..., 3]
)
idata.to_netcdf("results.nc")
print(az.summary(idata))
