"""Two components are assumed, and no other number is tried."""

import os

# The fit is so short that fully optimised code would cost more time than it saves.
os.environ["NUMBA_OPT"] = "0"

import arviz as az
import numpy as np
import polars as pl
import pymc as pm

x = pl.read_csv("data/synthetic/mixture_data.csv")["x"].to_numpy()

with pm.Model(coords={"component": np.arange(2), "point": np.arange(len(x))}):
    weight = pm.Dirichlet("weight", np.full(2, 2.0), dims="component")
    ordered = pm.distributions.transforms.ordered
    mean = pm.Normal("mean", [-4.0, 4.0], 2, transform=ordered, dims="component")
    spread = pm.HalfNormal("spread", 2, dims="component")
    pm.NormalMixture("x", weight, mean, spread, observed=x, dims="point")
    idata = pm.sample(400, chains=2, random_seed=4)

idata.to_netcdf("results.nc")
print(az.summary(idata))
