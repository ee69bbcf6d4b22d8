"""A Weibull regression of lifetimes, with right censoring."""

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
    # A pump that is still running is known only to outlast its time in the study.
    limit = np.where(table["failed"].to_numpy() == 1, np.inf, months)
    lifetime = pm.Weibull.dist(alpha=shape, beta=scale)
    pm.Censored("months", lifetime, lower=None, upper=limit, observed=months, dims="pump")

    idata = pm.sample(1000, chains=4, nuts_sampler="nutpie", random_seed=9)
    idata.to_netcdf("results.nc")
    pm.compute_log_likelihood(idata)
idata.to_netcdf("results.nc")

print(az.summary(idata, var_names=["seal_effect", "load_effect", "shape", "median"]))
print("Divergences:", int(idata.sample_stats["diverging"].sum()))
