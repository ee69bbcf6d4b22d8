"""The reading is taken for the true nitrogen, which pulls the slope towards zero."""

import arviz as az
import numpy as np
import polars as pl
import pymc as pm

table = pl.read_csv("data/fields.csv")
reading, harvest = table["nitrogen"].to_numpy(), table["harvest"].to_numpy()

with pm.Model(coords={"field": np.arange(len(table))}):
    intercept = pm.Normal("intercept", 70, 20)
    slope = pm.Normal("nitrogen_slope", 0, 3)
    spread = pm.HalfNormal("true_nitrogen_sd", 10)
    pm.Normal("nitrogen", pm.Normal("typical", 30, 10), spread, observed=reading, dims="field")
    noise = pm.HalfNormal("noise", 10)
    pm.Normal("harvest", intercept + slope * (reading - 30), noise, observed=harvest, dims="field")
    idata = pm.sample(500, chains=2, random_seed=11)

idata.to_netcdf("results.nc")
print(az.summary(idata, var_names=["nitrogen_slope", "noise"]))
