"""A regression on the true nitrogen, of which the kit gives a noisy reading."""

import arviz as az
import numpy as np
import polars as pl
import pymc as pm

table = pl.read_csv("data/fields.csv")
reading, harvest = table["nitrogen"].to_numpy(), table["harvest"].to_numpy()
error = table["nitrogen_se"].to_numpy()

with pm.Model(coords={"field": np.arange(len(table))}):
    intercept = pm.Normal("intercept", 70, 20)
    slope = pm.Normal("nitrogen_slope", 0, 3)
    noise = pm.HalfNormal("noise", 10)
    typical = pm.Normal("typical", 30, 10)
    spread = pm.HalfNormal("true_nitrogen_sd", 10)

    # The true nitrogen is Gaussian given its reading, so it is integrated out exactly.
    pm.Normal(
        "nitrogen", typical, pm.math.sqrt(spread**2 + error**2), observed=reading, dims="field"
    )
    reliability = spread**2 / (spread**2 + error**2)
    expected = typical + reliability * (reading - typical)
    total_sd = pm.math.sqrt(noise**2 + slope**2 * reliability * error**2)
    mean = intercept + slope * (expected - 30)
    pm.Normal("harvest", mean, total_sd, observed=harvest, dims="field")

    idata = pm.sample(1000, chains=4, nuts_sampler="nutpie", target_accept=0.95, random_seed=11)
    idata.to_netcdf("results.nc")
    pm.compute_log_likelihood(idata)
idata.to_netcdf("results.nc")

print(az.summary(idata, var_names=["nitrogen_slope", "noise", "true_nitrogen_sd"]))
print("Divergences:", int(idata.sample_stats["diverging"].sum()))
