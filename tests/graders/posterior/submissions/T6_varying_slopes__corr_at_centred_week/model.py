import arviz as az
import numpy as np
import polars as pl
import pymc as pm

df = pl.read_csv("data/seedlings.csv")
plant = df["plant"].to_numpy() - 1
week = df["week"].to_numpy()
height = df["height"].to_numpy()
week_c = week - week.mean()

with pm.Model(coords={"plant": np.arange(1, 61), "effect": ["initial_height", "growth"]}):
    mu = pm.Normal("mu", [25, 0], [10, 5], dims="effect")
    chol, corr, sds = pm.LKJCholeskyCov(
        "chol", n=2, eta=2, sd_dist=pm.HalfNormal.dist([8, 3]), store_in_trace=False
    )
    z = pm.Normal("z", 0, 1, dims=("plant", "effect"))
    ab = pm.Deterministic("ab", mu + z @ chol.T, dims=("plant", "effect"))
    sigma = pm.HalfNormal("sigma", 4)
    pm.Deterministic("sd", sds, dims="effect")
    pm.Deterministic("start_growth_correlation", corr[0, 1])
    pm.Normal("height", ab[plant, 0] + ab[plant, 1] * week_c, sigma, observed=height)
    pm.Deterministic("mean_start", mu[0])
    pm.Deterministic("mean_growth", mu[1])
    pm.Deterministic("start_sd", sds[0])
    pm.Deterministic("growth_sd", sds[1])
    idata = pm.sample(
        1000, tune=700, chains=2, cores=1, target_accept=0.9, random_seed=2718, progressbar=False
    )

idata.to_netcdf("results.nc")
print(az.summary(idata, var_names=["mu", "sd", "start_growth_correlation", "sigma"]))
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
