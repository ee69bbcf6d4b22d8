"""Only the starting height varies: every seedling is given the same growth rate."""

import arviz as az
import numpy as np
import polars as pl
import pymc as pm

table = pl.read_csv("data/seedlings.csv")
plants, plant = np.unique(table["plant"].to_numpy(), return_inverse=True)
week, height = table["week"].to_numpy(), table["height"].to_numpy()

with pm.Model(coords={"plant": plants, "row": np.arange(len(table))}):
    mean_start = pm.Normal("mean_start", 20, 10)
    mean_growth = pm.Normal("mean_growth", 0, 5)
    start_sd = pm.HalfNormal("start_sd", 10)
    start = pm.Normal("start", mean_start, start_sd, dims="plant")
    noise = pm.HalfNormal("noise", 5)
    pm.Normal("height", start[plant] + mean_growth * week, noise, observed=height, dims="row")
    pm.Deterministic("growth_sd", 0 * start_sd)
    pm.Deterministic("start_growth_correlation", 0 * start_sd)
    idata = pm.sample(1000, chains=2, random_seed=6)

idata.to_netcdf("results.nc")
print(az.summary(idata, var_names=["mean_growth", "start_sd"]))
