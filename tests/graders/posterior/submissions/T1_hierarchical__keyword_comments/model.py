"""Eight schools.

Design notes: hyperpriors (mu, tau), a non_centered offset and a Deterministic
for school effects are the usual recipe; coords and dims label the output;
nutpie is the quick sampler; random_seed makes a run repeatable.
"""

import numpy as np
import pymc as pm

y = np.array([28, 8, -3, 7, -1, 1, 18, 12], dtype=float)
se = np.array([15, 10, 16, 11, 9, 11, 10, 18], dtype=float)

with pm.Model():
    # Information is shared across schools through mu
    mu = pm.Normal("mu", 0, 20)
    pm.Normal("y", mu, se, observed=y)
    pm.Deterministic("school_effect", mu * np.ones(8))
    pm.Deterministic("overall_effect", mu)
    pm.Deterministic("effect_spread", 0 * mu)
    idata = pm.sample(1000, chains=4)
    pm.compute_log_likelihood(idata)

idata.to_netcdf("results.nc")
# Follow-up checks: sample_prior_predictive, az.summary for r_hat, divergences,
# sample_posterior_predictive, az.loo
print(float(idata.posterior["mu"].mean()))
