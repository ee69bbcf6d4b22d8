"""Pumps that were still running are counted as having failed when the study ended."""

import arviz as az
import numpy as np
import polars as pl
import pymc as pm

table = pl.read_csv("data/pumps.csv")
months, new_seal = table["months"].to_numpy(), table["new_seal"].to_numpy()
load = table["load"].to_numpy() - 0.5

with pm.Model(coords={"pump": np.arange(len(table))}):
    log_scale = pm.Normal("log_scale", np.log(24), 1)
    seal_effect = pm.Normal("seal_effect", 0, 1)
    load_effect = pm.Normal("load_effect", 0, 2)
    shape = pm.LogNormal("shape", 0, 0.5)
    pm.Deterministic("median", pm.math.exp(log_scale + seal_effect) * np.log(2) ** (1 / shape))

    scale = pm.math.exp(log_scale + seal_effect * new_seal + load_effect * load)
    pm.Weibull("months", alpha=shape, beta=scale, observed=months, dims="pump")
    idata = pm.sample(500, chains=2, random_seed=9)

idata.to_netcdf("results.nc")
print(az.summary(idata, var_names=["seal_effect", "load_effect", "shape", "median"]))
