import arviz as az
import numpy as np
import polars as pl
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from helpers import sample

df = pl.read_csv("data/seedlings.csv")
plant = df["plant"].to_numpy() - 1
week = df["week"].to_numpy().astype(float)
height = df["height"].to_numpy()
J = plant.max() + 1

designs = [np.column_stack([np.ones((plant == j).sum()), week[plant == j]]) for j in range(J)]
lines = np.array([np.linalg.lstsq(A, height[plant == j])[0] for j, A in enumerate(designs)])
with pm.Model() as model:
    mean = pm.Normal("mean", [20, 0], [20, 5], shape=2)
    sd = pm.HalfNormal("sd", [8, 2], shape=2)
    rho = pm.Uniform("rho", -1, 1)
    pm.Normal("start", mean[0], sd[0], observed=lines[:, 0])
    pm.Normal(
        "growth",
        mean[1] + rho * sd[1] / sd[0] * (lines[:, 0] - mean[0]),
        sd[1] * pt.sqrt(1 - rho**2),
        observed=lines[:, 1],
    )
idata = sample(model)
post = {k: v.values for k, v in idata.posterior.data_vars.items()}
mean, sd, rho = post["mean"], post["sd"], post["rho"]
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
