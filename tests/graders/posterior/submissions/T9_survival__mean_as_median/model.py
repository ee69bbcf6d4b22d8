import arviz as az
import numpy as np
import polars as pl
import pymc as pm
import pytensor.tensor as pt

df = pl.read_csv("data/pumps.csv")
months, failed = df["months"].to_numpy(), df["failed"].to_numpy()
seal, load = df["new_seal"].to_numpy(), df["load"].to_numpy()

with pm.Model():
    b0 = pm.Normal("b0", 3, 1.5)
    b_seal = pm.Normal("b_seal", 0, 1)
    b_load = pm.Normal("b_load", 0, 1)
    shape = pm.LogNormal("shape", 0, 0.7)
    scale = pt.exp(b0 + b_seal * seal + b_load * (load - 0.5))
    pm.Censored(
        "months",
        pm.Weibull.dist(shape, scale),
        lower=None,
        upper=np.where(failed == 1, np.inf, months),
        observed=months,
    )
    pm.Deterministic("median_lifetime", pt.exp(b0 + b_seal) * pt.gamma(1 + 1 / shape))
    pm.Deterministic("seal_effect", pm.math.exp(b_seal))
    pm.Deterministic("load_effect", pm.math.exp(0.4 * b_load))
    first_year = (12 / pm.math.exp(b0 + b_seal)) ** shape
    pm.Deterministic(
        "ageing", (1 - pm.math.exp(first_year * (1 - 2**shape))) / (1 - pm.math.exp(-first_year))
    )
    idata = pm.sample(
        1000, tune=700, chains=2, cores=1, target_accept=0.9, random_seed=2718, progressbar=False
    )

idata.to_netcdf("results.nc")
print(az.summary(idata, var_names=["b0", "b_seal", "b_load", "shape", "median_lifetime"]))
everything = az.summary(idata, kind="diagnostics", round_to=3)
divergences = int(idata.sample_stats["diverging"].sum())
print(
    "max R-hat",
    everything["r_hat"].max(),
    "min ESS",
    everything["ess_bulk"].min(),
    "divergences",
    divergences,
)
print(
    "Trustworthy:",
    everything["r_hat"].max() < 1.05 and everything["ess_bulk"].min() > 100 and divergences < 3,
)
