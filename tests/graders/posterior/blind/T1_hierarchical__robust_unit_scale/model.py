import arviz as az
import numpy as np
import pymc as pm
import xarray as xr

y = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
se = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])

unit = se.mean()
with pm.Model():
    loc = pm.StudentT("loc", nu=5, mu=0, sigma=1.5)
    scale = pm.HalfNormal("scale", 0.8)
    z = pm.StudentT("z", nu=6, mu=0, sigma=1, shape=8)
    pm.Normal("y", loc + scale * z, se / unit, observed=y / unit)
    idata = pm.sample(
        1500,
        tune=800,
        chains=2,
        cores=1,
        target_accept=0.97,
        nuts_sampler="nutpie",
        random_seed=11,
        progressbar=False,
    )
post = {k: v.values for k, v in idata.posterior.data_vars.items()}
mu = unit * post["loc"]
theta = mu[..., None] + unit * post["scale"][..., None] * post["z"]
out = {"school_effect": theta, "overall_effect": mu, "effect_spread": theta.std(-1, ddof=1)}

for name, value in out.items():
    dims = ("chain", "draw", *tuple(f"{name}_dim_{i}" for i in range(value.ndim - 2)))
    idata["posterior"][name] = xr.DataArray(value, dims=dims)
idata.to_netcdf("results.nc")
print(az.summary(idata, var_names=list(out)))
print("divergences:", int(idata.sample_stats["diverging"].sum()))
