import arviz as az
import numpy as np
import polars as pl
import pymc as pm
import pytensor.tensor as pt
import xarray as xr

df = pl.read_csv("data/transect.csv")
x, y = df["position"].to_numpy(), df["temperature"].to_numpy()

# Bins of 1 km, far shorter than the distance over which the temperature changes
cell = np.minimum(x.astype(int), 99)
n = np.bincount(cell)
xb, yb = np.bincount(cell, x) / n, np.bincount(cell, y) / n
dx, dy = x - xb[cell], y - yb[cell]
local_slope = np.bincount(cell, dx * dy) / np.bincount(cell, dx * dx)
within_ss = ((dy - local_slope[cell] * dx) ** 2).sum()
within_df = len(y) - 2 * len(n)

with pm.Model():
    level = pm.Normal("level", 13, 5)
    amplitude = pm.HalfNormal("amplitude", 4)
    length_km = pm.LogNormal("length_km", np.log(8), 1)
    noise_sd = pm.HalfNormal("noise_sd", 2)
    K = (amplitude**2 * pm.gp.cov.ExpQuad(1, ls=length_km))(xb[:, None])
    pm.MvNormal(
        "bin_mean", mu=level * pt.ones(len(n)), cov=K + pt.diag(noise_sd**2 / n), observed=yb
    )
    pm.Gamma("within_ss", alpha=within_df / 2, beta=1 / (2 * noise_sd**2), observed=within_ss)
    idata = pm.sample(
        500, tune=400, chains=2, cores=1, target_accept=0.85, random_seed=2718, progressbar=False
    )

# Draws of the true temperature from the GP conditional
grid = np.linspace(0, 100, 201)
rng = np.random.default_rng(1)
post = idata.posterior
curves = []
for m, a, ell, s in zip(
    *(post[v].values.ravel() for v in ("level", "amplitude", "length_km", "noise_sd"))
):

    def k(u, v):
        return a**2 * np.exp(-0.5 * ((u[:, None] - v) / ell) ** 2)

    gain = np.linalg.solve(k(xb, xb) + np.diag(s**2 / n), k(xb, grid)).T
    cov = k(grid, grid) - gain @ k(xb, grid) + 1e-7 * np.eye(len(grid))
    curves.append(m + gain @ (yb - m) + np.linalg.cholesky(cov) @ rng.normal(size=len(grid)))
idata["posterior"]["curve"] = xr.DataArray(
    np.reshape(curves, (2, -1, len(grid))),
    dims=("chain", "draw", "position"),
    coords={"position": grid},
)


line = np.linspace(0, 100, 201)
curves = idata.posterior["curve"].values
asked = np.searchsorted(line, [5, 20, 35, 60, 90])
idata.posterior["true_temperature"] = xr.Variable(("chain", "draw", "place"), curves[..., asked])
gaps = [((curves[..., lag:] - curves[..., :-lag]) ** 2).mean(axis=-1) for lag in range(1, 80)]
excess = np.stack([0 * gaps[0], *gaps], axis=-1) - curves.var(axis=-1, keepdims=True)
first = (excess >= 0).argmax(axis=-1, keepdims=True)
under, over = (np.take_along_axis(excess, lag, axis=-1) for lag in (first - 1, first))
distance_km = 0.5 * (first - over / (over - under))[..., 0]
idata.posterior["alike_distance"] = xr.Variable(("chain", "draw"), distance_km)
idata.to_netcdf("results.nc")
print(az.summary(idata, var_names=["level", "amplitude", "length_km", "noise_sd"]))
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
