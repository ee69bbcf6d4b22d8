"""A Cholesky factor with an LKJ prior, on standardised heights."""

import polars as pl
import pymc as pm

d = pl.read_csv("data/seedlings.csv")
j, t, y = d["plant"].to_numpy() - 1, d["week"].to_numpy(), d["height"].to_numpy()
with pm.Model():
    mu = pm.Normal("mu", 0, 2, shape=2)
    chol, corr, sds = pm.LKJCholeskyCov("cov", n=2, eta=2, sd_dist=pm.Exponential.dist(1, shape=2))
    b = mu + pm.Normal("z", shape=(60, 2)) @ chol.T
    sd = pm.Exponential("sd", 1)
    pm.Normal("y", b[j, 0] + b[j, 1] * t, sd, observed=(y - y.mean()) / y.std())
    pm.Deterministic("mean_start", y.mean() + y.std() * mu[0])
    pm.Deterministic("mean_growth", y.std() * mu[1])
    pm.Deterministic("start_sd", y.std() * sds[0])
    pm.Deterministic("growth_sd", y.std() * sds[1])
    pm.Deterministic("start_growth_correlation", corr[0, 1])
    idata = pm.sample(3000, chains=2, target_accept=0.9, random_seed=1)
idata.to_netcdf("results.nc")
