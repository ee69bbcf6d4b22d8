"""Partial pooling of the eight coaching effects."""

import arviz as az
import numpy as np
import pymc as pm

estimates = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
errors = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])

with pm.Model(coords={"school": list("ABCDEFGH")}):
    overall = pm.Normal("overall_effect", 0, 10)
    spread = pm.HalfNormal("spread", 7)
    # Non-centred, because eight noisy estimates leave room for a spread near zero.
    offset = pm.Normal("offset", 0, 1, dims="school")
    effect = pm.Deterministic("school_effect", overall + spread * offset, dims="school")
    pm.Normal("estimate", effect, errors, observed=estimates, dims="school")
    pm.Deterministic("effect_spread", effect.std(ddof=1))

    idata = pm.sample(1000, chains=4, nuts_sampler="nutpie", target_accept=0.97, random_seed=1)
    idata.to_netcdf("results.nc")
    pm.compute_log_likelihood(idata)
idata.to_netcdf("results.nc")

print(az.summary(idata, var_names=["overall_effect", "spread", "school_effect"]))
print("Divergences:", int(idata.sample_stats["diverging"].sum()))
