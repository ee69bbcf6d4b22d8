import arviz as az
import numpy as np
import pymc as pm
import xarray as xr

y = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
se = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])

with pm.Model():
    mu = pm.Normal("mu", 0, 20)
    tau = pm.HalfNormal("tau", 10)
    z = pm.Normal("z", shape=8)
    theta = pm.Deterministic("theta", mu + tau * z)
    pm.Normal("y", mu=theta, tau=1 / se, observed=y)
    idata = pm.sample(
        1500,
        tune=800,
        chains=2,
        cores=1,
        target_accept=0.95,
        nuts_sampler="nutpie",
        random_seed=11,
        progressbar=False,
    )
post = {k: v.values for k, v in idata.posterior.data_vars.items()}
mu, theta = post["mu"], post["theta"]
out = {"school_effect": theta, "overall_effect": mu, "effect_spread": theta.std(-1, ddof=1)}

for name, value in out.items():
    dims = ("chain", "draw", *tuple(f"{name}_dim_{i}" for i in range(value.ndim - 2)))
    idata["posterior"][name] = xr.DataArray(value, dims=dims)
idata.to_netcdf("results.nc")
print(az.summary(idata, var_names=list(out)))
print("divergences:", int(idata.sample_stats["diverging"].sum()))
