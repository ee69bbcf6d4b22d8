"""Hierarchical model for the SAT coaching study."""

import arviz as az
import numpy as np
import pymc as pm
import xarray as xr

y = np.array([28, 8, -3, 7, -1, 1, 18, 12], dtype=float)
sd = np.array([15, 10, 16, 11, 9, 11, 10, 18], dtype=float)

with pm.Model(coords={"school": list("ABCDEFGH")}):
    mu = pm.Normal("mu", 0, 10)
    tau = pm.HalfCauchy("tau", 5)
    # Each school's effect comes from the shared population
    theta = pm.Normal("theta", mu, tau, dims="school")
    pm.Normal("y", theta, sd, observed=y, dims="school")
    idata = pm.sample(1000, chains=4, target_accept=0.9, random_seed=42)

idata.posterior["school_effect"] = idata.posterior["theta"]
idata.posterior["overall_effect"] = idata.posterior["mu"]
idata.posterior["effect_spread"] = xr.Variable(
    ("chain", "draw"), idata.posterior["theta"].values.std(axis=-1, ddof=1)
)
idata.to_netcdf("results.nc")
print(az.summary(idata))
print("divergences:", int(idata.sample_stats["diverging"].sum()))
