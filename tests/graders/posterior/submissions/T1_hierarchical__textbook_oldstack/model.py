"""Partial pooling of the eight coaching effects."""

import arviz as az
import numpy as np
import pymc as pm
import xarray as xr

effects = np.array([28, 8, -3, 7, -1, 1, 18, 12], dtype=float)
se = np.array([15, 10, 16, 11, 9, 11, 10, 18], dtype=float)

with pm.Model(coords={"school": list("ABCDEFGH")}) as model:
    mu = pm.Normal("mu", 0, 10)
    tau = pm.HalfNormal("tau", 10)
    # Non-centred: eight noisy groups say little about tau
    offset = pm.Normal("offset", 0, 1, dims="school")
    theta = pm.Deterministic("theta", mu + tau * offset, dims="school")
    pm.Normal("y", theta, se, observed=effects, dims="school")
    idata = pm.sample(
        1000, tune=1000, chains=4, nuts_sampler="nutpie", target_accept=0.95, random_seed=1
    )
    idata.to_netcdf("results.nc")
    pm.compute_log_likelihood(idata)
    pm.sample_posterior_predictive(idata, extend_inferencedata=True, random_seed=1)
idata.posterior["school_effect"] = idata.posterior["theta"]
idata.posterior["overall_effect"] = idata.posterior["mu"]
idata.posterior["effect_spread"] = xr.Variable(
    ("chain", "draw"), idata.posterior["theta"].values.std(axis=-1, ddof=1)
)
idata.to_netcdf("results.nc")

print(az.summary(idata, var_names=["mu", "tau", "theta"]))
print("divergences:", int(idata.sample_stats["diverging"].sum()))
