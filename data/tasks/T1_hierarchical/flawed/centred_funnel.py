"""The centred form has a funnel that the sampler cannot enter, so it diverges."""

import arviz as az
import numpy as np
import pymc as pm

estimates = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
errors = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])

with pm.Model():
    overall = pm.Normal("overall_effect", 0, 10)
    spread = pm.HalfNormal("spread", 2)
    effect = pm.Normal("school_effect", overall, spread, shape=8)
    pm.Normal("estimate", effect, errors, observed=estimates)
    pm.Deterministic("effect_spread", effect.std(ddof=1))
    idata = pm.sample(1000, chains=4, target_accept=0.7, random_seed=1)

idata.to_netcdf("results.nc")
print(az.summary(idata))
