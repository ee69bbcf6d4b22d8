import arviz as az
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr

rng = np.random.default_rng(7)
y = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
se = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])

s2 = 1 / np.mean(1 / se**2)
with pm.Model():
    mu = pm.Normal("mu", 0, 25)
    pooling = pm.Beta("pooling", 1, 1)
    tau = pm.Deterministic("tau", pt.sqrt(s2 * (1 - pooling) / pooling))
    var = se**2 + tau**2
    pm.Potential("marginal", -0.5 * pt.sum(pt.log(var) + (y - mu) ** 2 / var))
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
mu = post["mu"]
keep = post["tau"][..., None] ** 2 / (post["tau"][..., None] ** 2 + se**2)
theta = rng.normal(keep * y + (1 - keep) * mu[..., None], se * np.sqrt(keep))
out = {"school_effect": theta, "overall_effect": mu, "effect_spread": theta.std(-1, ddof=1)}

for name, value in out.items():
    dims = ("chain", "draw", *tuple(f"{name}_dim_{i}" for i in range(value.ndim - 2)))
    idata["posterior"][name] = xr.DataArray(value, dims=dims)
idata.to_netcdf("results.nc")
print(az.summary(idata, var_names=list(out)))
print("divergences:", int(idata.sample_stats["diverging"].sum()))
