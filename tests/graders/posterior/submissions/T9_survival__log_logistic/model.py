import numpy as np
import polars as pl
import pymc as pm

d = pl.read_csv("data/pumps.csv")
log_t, failed = np.log(d["months"].to_numpy()), d["failed"].to_numpy() == 1
with pm.Model():
    b, s = pm.Normal("b", [3, 0, 0], 1.5), pm.HalfNormal("s", 1.5)
    mu = b[0] + b[1] * d["new_seal"].to_numpy() + b[2] * (d["load"].to_numpy() - 0.5)
    limit = np.where(failed, np.inf, log_t)
    pm.Censored("y", pm.Logistic.dist(mu, s), lower=None, upper=limit, observed=log_t)
    first, second = (pm.math.sigmoid((np.log(t) - b[0] - b[1]) / s) for t in (12, 24))
    pm.Deterministic("median_lifetime", pm.math.exp(b[0] + b[1]))
    pm.Deterministic("seal_effect", pm.math.exp(b[1]))
    pm.Deterministic("load_effect", pm.math.exp(0.4 * b[2]))
    pm.Deterministic("ageing", (second - first) / (1 - first) / first)
    idata = pm.sample(chains=2, random_seed=1)
idata.to_netcdf("results.nc")
