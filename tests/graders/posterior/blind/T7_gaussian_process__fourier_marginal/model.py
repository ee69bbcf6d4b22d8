import arviz as az
import numpy as np
import polars as pl
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from helpers import sample
from scipy import linalg

rng = np.random.default_rng(7)
df = pl.read_csv("data/transect.csv")
x, y = df["position"].to_numpy(), df["temperature"].to_numpy()
grid = np.linspace(0, 100, 201)

omega = np.pi * np.arange(1, 101) / 180


def basis(v):
    return np.column_stack([np.ones(len(v)), np.sin(np.outer(v + 40, omega)) / np.sqrt(90)])


def spectrum(amp, ell):
    return amp**2 * (16 / 3) * 5**2.5 / ell**5 * (5 / ell**2 + omega**2) ** -3


B, u = basis(x), y - 13
BB, Bu = B.T @ B, B.T @ u
with pm.Model() as model:
    amp = pm.LogNormal("amp", np.log(2), 0.8)
    ell = pm.LogNormal("ell", np.log(10), 0.8)
    noise = pm.HalfNormal("noise", 2)
    prior = pt.concatenate([pt.as_tensor([25.0]), spectrum(amp, ell)])
    L = pt.linalg.cholesky(BB / noise**2 + pt.diag(1 / prior))
    v = pt.linalg.solve_triangular(L, Bu / noise**2, lower=True)
    pm.Potential(
        "marginal",
        -len(u) * pt.log(noise)
        - 0.5 * pt.log(prior).sum()
        - pt.log(pt.diag(L)).sum()
        - 0.5 * (u @ u / noise**2 - (v**2).sum()),
    )
idata = sample(model)
post = {k: v.values for k, v in idata.posterior.data_vars.items()}
noise = post["noise"]
weights = np.empty((*noise.shape, B.shape[1]))
for i in np.ndindex(noise.shape):
    L = np.linalg.cholesky(
        BB / noise[i] ** 2 + np.diag(1 / np.r_[25, spectrum(post["amp"][i], post["ell"][i])])
    )
    weights[i] = linalg.cho_solve((L, True), Bu / noise[i] ** 2 + L @ rng.normal(size=len(L)))
f = 13 + weights @ basis(grid).T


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
