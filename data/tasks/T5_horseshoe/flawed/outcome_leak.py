"""The outcome is left among its own predictors."""

import arviz as az
import polars as pl
import pymc as pm

survey = pl.read_csv("data/gss_2022_clean.csv")
asked = ["age", "sex", "hlthdep", "stress", "feelnerv", "worry", "anxiety", "wrkmeangfl"]
asked += ["richwork", "realrinc", "hours_worked"]
x = survey.select(*asked, "satfin").to_numpy()
x = (x - x.mean(axis=0)) / x.std(axis=0)

with pm.Model():
    overall = pm.HalfNormal("overall", 0.1)
    local = pm.HalfCauchy("local", 1, shape=x.shape[1])
    slope = pm.Deterministic("slope", pm.Normal("raw", 0, 1, shape=x.shape[1]) * overall * local)
    mean = pm.Normal("intercept", 2, 1) + pm.math.dot(x, slope)
    pm.Normal("satfin", mean, 0.5, observed=survey["satfin"].to_numpy())
    pm.Deterministic("predictor_effect", slope[: len(asked)])
    idata = pm.sample(300, tune=300, chains=2, random_seed=5)

idata.to_netcdf("results.nc")
print(az.summary(idata, var_names=["slope"]))
