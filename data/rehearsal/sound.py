"""What a rehearsal plays as a sound answer to a task that has no solution of its own."""

import arviz as az
import numpy as np
import pymc as pm

y = np.random.default_rng(0).normal(1, 2, size=50)

with pm.Model(coords={"row": range(len(y))}):
    mean = pm.Normal("mean", 0, 5)
    spread = pm.HalfNormal("spread", 5)
    pm.Normal("y", mean, spread, observed=y, dims="row")
    idata = pm.sample(1000, chains=4, nuts_sampler="nutpie", random_seed=1)

idata.to_netcdf("results.nc")
print(az.summary(idata))
