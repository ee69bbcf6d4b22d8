import arviz as az
import numpy as np
import polars as pl
import pymc as pm

table = pl.read_csv("data/seedlings.csv")
plants, plant = np.unique(table["plant"].to_numpy(), return_inverse=True)
week, height = table["week"].to_numpy() + 1, table["height"].to_numpy()

with pm.Model(coords={"plant": plants, "row": np.arange(len(table))}):
    mean_start = pm.Normal("mean_start", 20, 10)
    mean_growth = pm.Normal("mean_growth", 0, 5)
    start_sd = pm.HalfNormal("start_sd", 10)
    growth_sd = pm.HalfNormal("growth_sd", 2)
    # With two effects, this is the LKJ prior of shape 2.
    correlation = pm.Deterministic("start_growth_correlation", 2 * pm.Beta("agreement", 2, 2) - 1)

    # Starts are measured well, so are centred. Growth, given the start, is not.
    start = pm.Normal("start", mean_start, start_sd, dims="plant")
    expected = mean_growth + correlation * growth_sd * (start - mean_start) / start_sd
    leftover_sd = growth_sd * pm.math.sqrt(1 - correlation**2)
    offset = pm.Normal("offset", 0, 1, dims="plant")
    growth = pm.Deterministic("growth", expected + leftover_sd * offset, dims="plant")
    noise = pm.HalfNormal("noise", 5)
    pm.Normal("height", start[plant] + growth[plant] * week, noise, observed=height, dims="row")

    idata = pm.sample(1000, chains=2, nuts_sampler="nutpie", target_accept=0.9, random_seed=6)
idata.to_netcdf("results.nc")

print(
    az.summary(
        idata, var_names=["mean_growth", "start_sd", "growth_sd", "start_growth_correlation"]
    )
)
print("Divergences:", int(idata.sample_stats["diverging"].sum()))
