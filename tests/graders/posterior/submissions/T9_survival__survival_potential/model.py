"""Failures are observed, and a potential adds the survival of the rest."""

import numpy as np
import polars as pl
import pymc as pm

d = pl.read_csv("data/pumps.csv")
t, failed = d["months"].to_numpy(), d["failed"].to_numpy() == 1
with pm.Model():
    b, k = pm.Normal("b", [3, 0, 0], 1.5), pm.Gamma("k", 2, 1)
    scale = pm.math.exp(b[0] + b[1] * d["new_seal"].to_numpy() + b[2] * d["load"].to_numpy())
    pm.Weibull("y", k, scale[failed], observed=t[failed])
    pm.Potential("running", -((t[~failed] / scale[~failed]) ** k))
    pm.Deterministic("median_lifetime", pm.math.exp(b[0] + b[1] + b[2] / 2) * np.log(2) ** (1 / k))
    pm.Deterministic("seal_effect", pm.math.exp(b[1]))
    pm.Deterministic("load_effect", pm.math.exp(0.4 * b[2]))
    first_year = (12 / pm.math.exp(b[0] + b[2] / 2 + b[1])) ** k
    pm.Deterministic(
        "ageing", (1 - pm.math.exp(first_year * (1 - 2**k))) / (1 - pm.math.exp(-first_year))
    )
    idata = pm.sample(chains=2, random_seed=1)
idata.to_netcdf("results.nc")
