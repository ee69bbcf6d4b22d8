import arviz as az
import numpy as np
import polars as pl
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from scipy import special

df = pl.read_csv("data/gss_2022_clean.csv")
# The GSS codes satjob from very satisfied downwards; recode to 0..3 so that higher is more satisfied
y = 4 - df["satjob"].to_numpy().astype(int)
X = np.column_stack(
    [df["hlthdep"].to_numpy() - 2, (df["age"].to_numpy() - 45) / 10, df["sex"].to_numpy() - 1]
)

with pm.Model(coords={"predictor": ["low_mood", "age_decades", "female"]}):
    beta = pm.Normal("effect_on_satisfaction", 0, 1, dims="predictor")
    cuts = pm.Normal("cutpoints", [-1, 0, 1], 2.5, transform=pm.distributions.transforms.ordered)
    pm.OrderedLogistic(
        "satisfaction", eta=pt.dot(X, beta), cutpoints=cuts, observed=y, compute_p=False
    )
    idata = pm.sample(
        1000, tune=700, chains=2, cores=1, target_accept=0.9, random_seed=2718, progressbar=False
    )


d = {name: values.to_numpy() for name, values in idata.posterior.data_vars.items()}


def shares(mood, years, sex):
    eta = d["effect_on_satisfaction"] @ np.array([mood - 2, (years - 45) / 10, sex - 1])
    at_most = special.expit(d["cutpoints"][..., None] - eta[..., None, :]).mean(axis=-1)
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
print(az.summary(idata, var_names=["effect_on_satisfaction", "cutpoints"]))
everything = az.summary(idata, kind="diagnostics", round_to=3)
divergences = int(idata.sample_stats["diverging"].sum())
print(
    "max R-hat",
    everything["r_hat"].max(),
    "min ESS",
    everything["ess_bulk"].min(),
    "divergences",
    divergences,
)
print(
    "Trustworthy:",
    everything["r_hat"].max() < 1.05 and everything["ess_bulk"].min() > 100 and divergences < 3,
)
