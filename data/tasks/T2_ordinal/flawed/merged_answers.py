"""The outcome is cut down to very satisfied or not, which discards the lower three answers."""

import arviz as az
import polars as pl
import pymc as pm

survey = pl.read_csv("data/gss_2022_clean.csv")
predictors = ["hlthdep", "age", "sex"]
x = survey.select(predictors).to_numpy()
x = (x - x.mean(axis=0)) / x.std(axis=0)
very_satisfied = (survey["satjob"] == 4).to_numpy().astype(int)

with pm.Model(coords={"predictor": predictors}):
    intercept = pm.Normal("intercept", 0, 2)
    slope = pm.Normal("slope", 0, 1, dims="predictor")
    pm.Bernoulli("satjob", logit_p=intercept + pm.math.dot(x, slope), observed=very_satisfied)
    idata = pm.sample(500, chains=2, random_seed=2)

idata.to_netcdf("results.nc")
print(az.summary(idata))
