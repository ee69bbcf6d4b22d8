"""A plain Poisson regression has no room for ponds without newts."""

import arviz as az
import numpy as np
import polars as pl
import pymc as pm

table = pl.read_csv("data/ponds.csv")
fish, nights = table["fish"].to_numpy(), table["nights"].to_numpy()
vegetation = table["vegetation"].to_numpy() - 0.5

with pm.Model(coords={"pond": np.arange(len(table))}):
    log_rate = pm.Normal("log_rate", 0, 1.5)
    vegetation_slope = pm.Normal("vegetation_slope", 0, 1.5)
    fish_slope = pm.Normal("fish_slope", 0, 1.5)
    catch = nights * pm.math.exp(log_rate + vegetation_slope * vegetation + fish_slope * fish)
    pm.Poisson("newts", catch, observed=table["newts"].to_numpy(), dims="pond")
    caught = 1 - pm.math.exp(-catch)
    pm.Deterministic("share_with_newts", caught.mean())
    pm.Deterministic("fish_effect", caught[fish == 1].mean() - caught[fish == 0].mean())
    pm.Deterministic("nightly_catch", pm.math.exp(log_rate))
    pm.Deterministic("vegetation_effect", pm.math.exp(0.6 * vegetation_slope))
    idata = pm.sample(500, chains=2, random_seed=8)

idata.to_netcdf("results.nc")
print(az.summary(idata, var_names=["fish_slope", "vegetation_slope"]))
