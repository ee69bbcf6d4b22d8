"""A zero-inflated Poisson regression, with the nights of trapping as exposure."""

import arviz as az
import numpy as np
import polars as pl
import pymc as pm

table = pl.read_csv("data/ponds.csv")
fish, nights = table["fish"].to_numpy(), table["nights"].to_numpy()
vegetation = table["vegetation"].to_numpy() - 0.5

with pm.Model(coords={"pond": np.arange(len(table))}):
    log_rate = pm.Normal("log_rate", 0, 1.5)
    vegetation_effect = pm.Normal("vegetation_effect", 0, 1.5)
    fish_effect = pm.Normal("fish_effect", 0, 1.5)
    log_odds = pm.Normal("log_odds", 0, 1.5)

    present = pm.math.sigmoid(log_odds + fish_effect * fish)
    pm.Deterministic("share_present", present.mean())
    catch = nights * pm.math.exp(log_rate + vegetation_effect * vegetation)
    newts = table["newts"].to_numpy()
    pm.ZeroInflatedPoisson("newts", psi=present, mu=catch, observed=newts, dims="pond")

    idata = pm.sample(1000, chains=4, nuts_sampler="nutpie", random_seed=8)
    idata.to_netcdf("results.nc")
    pm.compute_log_likelihood(idata)
idata.to_netcdf("results.nc")

print(az.summary(idata, var_names=["fish_effect", "vegetation_effect", "share_present"]))
print("Divergences:", int(idata.sample_stats["diverging"].sum()))
