"""The week of the change is a discrete parameter, sampled by Metropolis."""

import polars as pl
import pymc as pm

d = pl.read_csv("data/faults.csv")
with pm.Model():
    tau, rates = (
        pm.DiscreteUniform("first_week_after", 2, 150),
        pm.Exponential("rates", 0.15, shape=2),
    )
    rate = pm.math.switch(d["week"].to_numpy() < tau, rates[0], rates[1])
    pm.Poisson("y", rate, observed=d["faults"].to_numpy())
    pm.Deterministic("rate_before", rates[0])
    pm.Deterministic("rate_after", rates[1])
    idata = pm.sample(2000, chains=2, cores=1, random_seed=1)
idata.to_netcdf("results.nc")
