"""Six basis functions cannot follow the curve, so its detail is taken for noise."""

import arviz as az
import numpy as np
import polars as pl
import pymc as pm

table = pl.read_csv("data/transect.csv")
position, temperature = table["position"].to_numpy(), table["temperature"].to_numpy()

with pm.Model(coords={"reading": np.arange(len(table))}):
    level = pm.Normal("level", 12, 5)
    amplitude = pm.LogNormal("amplitude", np.log(2), 0.5)
    length_scale = pm.LogNormal("length_scale", np.log(8), 0.5)
    kernel = amplitude**2 * pm.gp.cov.Matern52(1, ls=length_scale)
    process = pm.gp.HSGP(m=[6], c=1.2, cov_func=kernel, parametrization="centered")
    curve = process.prior("curve", X=position[:, None], dims="reading")
    noise = pm.HalfNormal("noise", 2)
    pm.Normal("temperature", level + curve, noise, observed=temperature, dims="reading")
    idata = pm.sample(500, chains=2, nuts={"adaptation": "low_rank"}, random_seed=7)

idata.to_netcdf("results.nc")
print(az.summary(idata, var_names=["amplitude", "length_scale", "noise"]))
