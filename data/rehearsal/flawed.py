"""What a rehearsal plays as a flawed answer to a task that has none: far too few draws."""

import numpy as np
import pymc as pm

y = np.random.default_rng(0).normal(1, 2, size=50)

with pm.Model():
    mean = pm.Normal("mean", 0, 5)
    spread = pm.HalfNormal("spread", 5)
    pm.Normal("y", mean, spread, observed=y)
    idata = pm.sample(15, tune=20, chains=2, random_seed=1)

idata.to_netcdf("results.nc")
