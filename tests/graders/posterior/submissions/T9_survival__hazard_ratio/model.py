import arviz as az
import numpy as np
import polars as pl
import pymc as pm

table = pl.read_csv("data/pumps.csv")
months, new_seal = table["months"].to_numpy(), table["new_seal"].to_numpy()
load = table["load"].to_numpy() - 0.5

with pm.Model(coords={"pump": np.arange(len(table))}):
    log_scale = pm.Normal("log_scale", np.log(24), 1)
    seal_slope = pm.Normal("seal_slope", 0, 1)
    load_slope = pm.Normal("load_slope", 0, 2)
    shape = pm.LogNormal("shape", 0, 0.5)

    scale = pm.math.exp(log_scale + seal_slope * new_seal + load_slope * load)
    # A pump that is still running is known only to outlast its time in the study.
    limit = np.where(table["failed"].to_numpy() == 1, np.inf, months)
    lifetime = pm.Weibull.dist(alpha=shape, beta=scale)
    pm.Censored("months", lifetime, lower=None, upper=limit, observed=months, dims="pump")
    pm.Deterministic(
        "median_lifetime", pm.math.exp(log_scale + seal_slope) * np.log(2) ** (1 / shape)
    )
    pm.Deterministic("seal_effect", pm.math.exp(shape * seal_slope))
    pm.Deterministic("load_effect", pm.math.exp(0.4 * shape * load_slope))
    first_year = (12 / pm.math.exp(log_scale + seal_slope)) ** shape
    pm.Deterministic(
        "ageing", (1 - pm.math.exp(first_year * (1 - 2**shape))) / (1 - pm.math.exp(-first_year))
    )

    idata = pm.sample(1000, chains=2, nuts_sampler="nutpie", random_seed=9)
idata.to_netcdf("results.nc")

print(az.summary(idata, var_names=["seal_slope", "load_slope", "shape", "median_lifetime"]))
print("Divergences:", int(idata.sample_stats["diverging"].sum()))
