"""A centred daily walk gets far too few draws for its step size to mix."""

import arviz as az
import numpy as np
import polars as pl
import pymc as pm

returns = pl.read_csv("data/sp500_returns.csv")["returns"].to_numpy()

with pm.Model():
    step_size = pm.Exponential("step_size", 1)
    start = pm.Normal.dist(np.log(0.01), 1)
    walk = pm.GaussianRandomWalk("walk", sigma=step_size, init_dist=start, shape=len(returns))
    nu = pm.Gamma("nu", 2, 0.1)
    pm.StudentT("returns", nu=nu, mu=0, sigma=pm.math.exp(walk), observed=returns)
    idata = pm.sample(120, tune=120, chains=2, random_seed=3)

idata.to_netcdf("results.nc")
print(az.summary(idata, var_names=["step_size", "nu"]))
