"""Starting heights and growth rates vary independently, so no correlation is estimated."""

import arviz as az
import numpy as np
import polars as pl
import pymc as pm

table = pl.read_csv("data/seedlings.csv")
plants, plant = np.unique(table["plant"].to_numpy(), return_inverse=True)
week, height = table["week"].to_numpy(), table["height"].to_numpy()

with pm.Model(coords={"plant": plants, "row": np.arange(len(table))}):
    typical_start = pm.Normal("typical_start", 20, 10)
    typical_growth = pm.Normal("typical_growth", 0, 5)
    start_sd = pm.HalfNormal("start_sd", 10)
    growth_sd = pm.HalfNormal("growth_sd", 2)
    start = pm.Normal("start", typical_start, start_sd, dims="plant")
    growth = pm.Normal("growth", typical_growth, growth_sd, dims="plant")
    noise = pm.HalfNormal("noise", 5)
    pm.Normal("height", start[plant] + growth[plant] * week, noise, observed=height, dims="row")
    idata = pm.sample(1000, chains=2, random_seed=6)

idata.to_netcdf("results.nc")
print(az.summary(idata, var_names=["typical_growth", "start_sd", "growth_sd"]))
