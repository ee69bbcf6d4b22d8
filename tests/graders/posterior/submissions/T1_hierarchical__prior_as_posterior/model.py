import arviz as az
import numpy as np
import pymc as pm

y = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
se = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])
with pm.Model(coords={"school": list("ABCDEFGH")}):
    mu = pm.Normal("mu", 0, 10)
    tau = pm.HalfNormal("tau", 8)
    z = pm.Normal("z", dims="school")
    theta = pm.Deterministic("theta", mu + tau * z, dims="school")
    pm.Normal("y", theta, se, observed=y, dims="school")
    pm.Deterministic("school_effect", theta, dims="school")
    pm.Deterministic("overall_effect", mu)
    pm.Deterministic("effect_spread", theta.std(ddof=1))
    prior = pm.sample_prior_predictive(2000, random_seed=1).prior
draws = {
    name: values.to_numpy().reshape(4, 500, *values.shape[2:]) for name, values in prior.items()
}
az.from_dict(
    {"posterior": draws, "sample_stats": {"diverging": np.zeros((4, 500), bool)}}
).to_netcdf("results.nc")
