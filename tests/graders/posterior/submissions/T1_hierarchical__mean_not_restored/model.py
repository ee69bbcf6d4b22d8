import arviz as az
import numpy as np
import pymc as pm
import xarray as xr

y = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
se = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])
with pm.Model(coords={"school": list("ABCDEFGH")}):
    mu = pm.Normal("mu", 0, 1)
    tau = pm.HalfNormal("tau", 1)
    z = pm.Normal("z", dims="school")
    theta = pm.Deterministic("theta", mu + tau * z, dims="school")
    pm.Normal("y", theta, se / y.std(), observed=(y - y.mean()) / y.std(), dims="school")
    pm.Deterministic("effect", theta * y.std(), dims="school")
    idata = pm.sample(500, chains=4, target_accept=0.97, random_seed=1)
idata.posterior["school_effect"] = idata.posterior["effect"]
idata.posterior["overall_effect"] = idata.posterior["mu"] * y.std()
idata.posterior["effect_spread"] = xr.Variable(
    ("chain", "draw"), idata.posterior["effect"].values.std(axis=-1, ddof=1)
)
idata.to_netcdf("results.nc")
print(az.summary(idata))
