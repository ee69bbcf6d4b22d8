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
t = week - week.mean()

designs = [np.column_stack([np.ones((plant == j).sum()), t[plant == j]]) for j in range(J)]
lines = np.array([np.linalg.lstsq(A, height[plant == j])[0] for j, A in enumerate(designs)])
V = np.array([np.linalg.inv(A.T @ A) for A in designs])
rss = ((height - lines[plant, 0] - lines[plant, 1] * t) ** 2).sum()
with pm.Model() as model:
    mean = pm.Normal("mean", [25, 0], [20, 5], shape=2)
    sd = pm.HalfNormal("sd", [8, 2], shape=2)
    rho = pm.Uniform("rho", -1, 1)
    noise = pm.HalfNormal("noise", 4)
    chol = pt.stack([pt.stack([sd[0], 0.0]), pt.stack([rho * sd[1], pt.sqrt(1 - rho**2) * sd[1]])])
    cov = chol @ chol.T
    a, b, c = (cov[i, j] + noise**2 * V[:, i, j] for i, j in ((0, 0), (0, 1), (1, 1)))
    pm.Normal("intercept", mean[0], pt.sqrt(a), observed=lines[:, 0])
    pm.Normal(
        "slope",
        mean[1] + b / a * (lines[:, 0] - mean[0]),
        pt.sqrt(c - b**2 / a),
        observed=lines[:, 1],
    )
    pm.Gamma("rss", (len(height) - 2 * J) / 2, 0.5 / noise**2, observed=rss)
idata = sample(model)
post = {k: v.values for k, v in idata.posterior.data_vars.items()}
mean, sd, rho = post["mean"], post["sd"], post["rho"]
mean = np.stack([mean[..., 0] - week.mean() * mean[..., 1], mean[..., 1]], -1)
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
