import arviz as az
import numpy as np
import polars as pl
import pymc as pm
import xarray as xr

df = pl.read_csv("data/seedlings.csv")
plant = df["plant"].to_numpy() - 1
week = df["week"].to_numpy().astype(float)
height = df["height"].to_numpy()
J = plant.max() + 1

with pm.Model():
    mid_mean = pm.Normal("mid_mean", 25, 20)
    mid_sd = pm.HalfNormal("mid_sd", 8)
    g = pm.Normal("g", 0, 5)
    link = pm.Normal("link", 0, 0.5)
    rest = pm.HalfNormal("rest", 2)
    noise = pm.HalfNormal("noise", 4)
    mid = pm.Normal("mid", mid_mean, mid_sd, shape=int(J))
    rate = g + link * (mid - mid_mean) + rest * pm.Normal("z", shape=int(J))
    pm.Normal("height", mid[plant] + rate[plant] * (week - 3), noise, observed=height)
    idata = pm.sample(
        800,
        tune=500,
        chains=2,
        cores=1,
        target_accept=0.9,
        nuts_sampler="nutpie",
        random_seed=11,
        progressbar=False,
    )
post = {k: v.values for k, v in idata.posterior.data_vars.items()}
var_g = (post["link"] * post["mid_sd"]) ** 2 + post["rest"] ** 2
cov = post["link"] * post["mid_sd"] ** 2
mean = np.stack([post["mid_mean"] - 3 * post["g"], post["g"]], -1)
sd = np.sqrt(np.stack([post["mid_sd"] ** 2 - 6 * cov + 9 * var_g, var_g], -1))
rho = (cov - 3 * var_g) / sd.prod(-1)
out = {
    "mean_start": mean[..., 0],
    "mean_growth": mean[..., 1],
    "start_sd": sd[..., 0],
    "growth_sd": sd[..., 1],
    "start_growth_correlation": rho,
}

for name, value in out.items():
    dims = ("chain", "draw", *tuple(f"{name}_dim_{i}" for i in range(value.ndim - 2)))
    idata["posterior"][name] = xr.DataArray(value, dims=dims)
idata.to_netcdf("results.nc")
print(az.summary(idata, var_names=list(out)))
print("divergences:", int(idata.sample_stats["diverging"].sum()))
