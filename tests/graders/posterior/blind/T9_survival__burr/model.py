import arviz as az
import numpy as np
import polars as pl
import pymc as pm
import pytensor.tensor as pt
import xarray as xr

df = pl.read_csv("data/pumps.csv")
t, failed, seal, load = (df[c].to_numpy() for c in ("months", "failed", "new_seal", "load"))

with pm.Model():
    b = pm.Normal("b", [2.5, 0, 0], [1.5, 1, 2], shape=3)
    k = pm.LogNormal("k", 0, 0.7)
    frailty = pm.Exponential("frailty", 2)
    z = k * (np.log(t) - b[0] - b[1] * seal - b[2] * (load - 0.5))
    pm.Potential(
        "lifetimes",
        pt.sum(
            failed * (pt.log(k / t) + z) - (failed + 1 / frailty) * pt.log1p(frailty * pt.exp(z))
        ),
    )
    idata = pm.sample(
        800,
        tune=500,
        chains=2,
        cores=1,
        target_accept=0.95,
        nuts_sampler="nutpie",
        random_seed=11,
        progressbar=False,
    )
post = {k: v.values for k, v in idata.posterior.data_vars.items()}
k, v = post["k"], post["frailty"]


def scale(seal, load):
    return np.exp(post["b"] @ np.array([1, seal, load - 0.5]))


def median(seal, load):
    return scale(seal, load) * (np.expm1(v * np.log(2)) / v) ** (1 / k)


def survival(t, seal, load):
    return np.exp(-np.log1p(v * (t / scale(seal, load)) ** k) / v)


s12, s24 = survival(12, 1, 0.5), survival(24, 1, 0.5)
out = {
    "median_lifetime": median(1, 0.5),
    "seal_effect": median(1, 0.5) / median(0, 0.5),
    "load_effect": median(0, 0.8) / median(0, 0.4),
    "ageing": (1 - s24 / s12) / (1 - s12),
}

for name, value in out.items():
    dims = ("chain", "draw", *tuple(f"{name}_dim_{i}" for i in range(value.ndim - 2)))
    idata["posterior"][name] = xr.DataArray(value, dims=dims)
idata.to_netcdf("results.nc")
print(az.summary(idata, var_names=list(out)))
print("divergences:", int(idata.sample_stats["diverging"].sum()))
