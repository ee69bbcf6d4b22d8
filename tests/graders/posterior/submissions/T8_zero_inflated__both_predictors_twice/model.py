"""A zero-inflated negative binomial, with both predictors in both parts."""

import numpy as np
import polars as pl
import pymc as pm

d = pl.read_csv("data/ponds.csv")
v = d["vegetation"].to_numpy()
x = np.column_stack([np.ones(len(d)), d["fish"].to_numpy(), (v - v.mean()) / v.std()])
with pm.Model():
    a, b = pm.Normal("a", 0, 1.5, shape=3), pm.Normal("b", 0, 1, shape=3)
    psi = pm.math.invlogit(x @ a)
    mu = pm.math.exp(x @ b + np.log(d["nights"].to_numpy()))
    alpha = pm.Gamma("alpha", 2, 0.05)
    pm.ZeroInflatedNegativeBinomial(
        "y", psi=psi, mu=mu, alpha=alpha, observed=d["newts"].to_numpy()
    )
    pm.Deterministic("share_with_newts", psi.mean())
    pm.Deterministic(
        "fish_effect",
        (
            pm.math.invlogit(a[0] + a[1] + a[2] * x[:, 2]) - pm.math.invlogit(a[0] + a[2] * x[:, 2])
        ).mean(),
    )
    pm.Deterministic("nightly_catch", pm.math.exp(b[0] + b[2] * (0.5 - v.mean()) / v.std()))
    pm.Deterministic("vegetation_effect", pm.math.exp(0.6 * b[2] / v.std()))
    idata = pm.sample(500, chains=2, random_seed=1)
idata.to_netcdf("results.nc")
