import arviz as az
import numpy as np
import polars as pl
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from helpers import sample
from scipy import special

df = pl.read_csv("data/ponds.csv")
fish, nights, y = (df[c].to_numpy() for c in ("fish", "nights", "newts"))
veg = df["vegetation"].to_numpy()

with pm.Model() as model:
    a = pm.Normal("a", 0, 1, shape=2)
    anchor = pm.Normal("anchor", -0.5, 1.5, shape=2)
    extra = pm.HalfNormal("extra", 0.5)
    mu = nights * pt.exp(anchor[0] + (anchor[1] - anchor[0]) * (veg - 0.2) / 0.6)
    pm.ZeroInflatedNegativeBinomial(
        "newts", psi=pm.math.invprobit(a)[fish], mu=mu, alpha=1 / (extra**2 + 1e-4), observed=y
    )
idata = sample(model)
post = {k: v.values for k, v in idata.posterior.data_vars.items()}
present = special.ndtr(post["a"])


def rate(cover):
    return np.exp(post["anchor"] @ np.array([0.8 - cover, cover - 0.2]) / 0.6)


out = {
    "share_with_newts": present[..., fish].mean(-1),
    "fish_effect": present[..., 1] - present[..., 0],
    "nightly_catch": rate(0.5),
    "vegetation_effect": rate(0.8) / rate(0.2),
}

for name, value in out.items():
    dims = ("chain", "draw", *tuple(f"{name}_dim_{i}" for i in range(value.ndim - 2)))
    idata["posterior"][name] = xr.DataArray(value, dims=dims)
idata.to_netcdf("results.nc")
print(az.summary(idata, var_names=list(out)))
print("divergences:", int(idata.sample_stats["diverging"].sum()))
