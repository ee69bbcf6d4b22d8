"""A Gaussian mixture with a component for each of the three modes in the data."""

import os

# The fit is so short that fully optimised code would cost more time than it saves.
os.environ["NUMBA_OPT"] = "0"

import arviz as az
import numpy as np
import polars as pl
import pymc as pm

x = pl.read_csv("data/synthetic/mixture_data.csv")["x"].to_numpy()

with pm.Model(coords={"component": np.arange(3), "point": np.arange(len(x))}):
    weight = pm.Dirichlet("weight", np.full(3, 2.0), dims="component")
    ordered = pm.distributions.transforms.ordered
    mean = pm.Normal("mean", [-4.0, 0.0, 4.0], 2, transform=ordered, dims="component")
    spread = pm.HalfNormal("spread", 2, dims="component")
    pm.NormalMixture("x", weight, mean, spread, observed=x, dims="point")

    start = {"mean": np.quantile(x, [1 / 6, 1 / 2, 5 / 6])}
    idata = pm.sample(1000, chains=2, nuts_sampler="nutpie", initvals=start, random_seed=4)

idata.to_netcdf("results.nc")
print(az.summary(idata))
print("Divergences:", int(idata.sample_stats["diverging"].sum()))
