import arviz as az
import numpy as np
import polars as pl
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from helpers import sample

rng = np.random.default_rng(7)
df = pl.read_csv("data/transect.csv")
x, y = df["position"].to_numpy(), df["temperature"].to_numpy()
grid = np.linspace(0, 100, 201)
order = np.argsort(x)
x, y = x[order].reshape(-1, 5).mean(1), y[order].reshape(-1, 5).mean(1)

centres = np.arange(-8, 108.1, 2.0)


def basis(v):
    return np.exp(-0.5 * ((v[:, None] - centres) / 2.5) ** 2)


u = y - y.mean()
U, d, Vt = np.linalg.svd(basis(x), full_matrices=False)
projected = U.T @ u
rss = u @ u - projected @ projected
with pm.Model() as model:
    amp = pm.HalfNormal("amp", 2)
    noise = pm.HalfNormal("noise", 2)
    pm.Normal("projected", 0, pt.sqrt((amp * d) ** 2 + noise**2), observed=projected)
    pm.Gamma("rss", (len(u) - len(d)) / 2, 0.5 / noise**2, observed=rss)
idata = sample(model)
post = {k: v.values for k, v in idata.posterior.data_vars.items()}
noise = post["noise"]
precision = (d / noise[..., None]) ** 2 + post["amp"][..., None] ** -2
weights = rng.normal(d * projected / noise[..., None] ** 2 / precision, precision**-0.5) @ Vt
f = y.mean() + weights @ basis(grid).T


def alike(f):
    curve = np.stack(
        [np.zeros(f.shape[:-1])]
        + [np.mean((f[..., k:] - f[..., :-k]) ** 2, -1) for k in range(1, 200)],
        -1,
    )
    target = f.var(-1)[..., None]
    k = (curve >= target).argmax(-1)[..., None]
    lo, hi = np.take_along_axis(curve, k - 1, -1), np.take_along_axis(curve, k, -1)
    return 0.5 * (k - 1 + (target - lo) / (hi - lo))[..., 0]


out = {
    "true_temperature": f[..., [10, 40, 70, 120, 180]],
    "noise_sd": noise,
    "alike_distance": alike(f),
}

for name, value in out.items():
    dims = ("chain", "draw", *tuple(f"{name}_dim_{i}" for i in range(value.ndim - 2)))
    idata["posterior"][name] = xr.DataArray(value, dims=dims)
idata.to_netcdf("results.nc")
print(az.summary(idata, var_names=list(out)))
print("divergences:", int(idata.sample_stats["diverging"].sum()))
