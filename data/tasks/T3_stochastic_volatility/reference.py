"""Student-t returns whose log scale follows a random walk."""

import arviz as az
import numpy as np
import polars as pl
import pymc as pm

returns = pl.read_csv("data/sp500_returns.csv")["returns"].to_numpy()

with pm.Model(coords={"day": np.arange(len(returns))}):
    start = pm.Normal("start", np.log(0.01), 1)
    step_size = pm.HalfNormal("step_size", 0.2)
    # Non-centred, because one return says little about that day's step.
    steps = pm.Normal("steps", 0, 1, dims="day")
    scale = pm.math.exp(start + step_size * steps.cumsum())
    volatility = pm.Deterministic("volatility", scale, dims="day")
    nu = pm.Gamma("nu", 2, 0.1)
    pm.StudentT("returns", nu=nu, mu=0, sigma=volatility, observed=returns, dims="day")

    idata = pm.sample(1000, chains=4, nuts_sampler="nutpie", target_accept=0.97, random_seed=3)
    idata.to_netcdf("results.nc")
    pm.compute_log_likelihood(idata)
idata.to_netcdf("results.nc")

print(az.summary(idata, var_names=["step_size", "nu"]))
print("Volatility by day:", idata.posterior["volatility"].mean(("chain", "draw")).values[::50])
print("Divergences:", int(idata.sample_stats["diverging"].sum()))
