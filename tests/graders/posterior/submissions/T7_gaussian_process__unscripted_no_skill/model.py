"""Gaussian process regression of temperature along a transect.

An exact GP on 3,000 points is too slow, so this uses the Hilbert-space (HSGP)
approximation to a Matern-5/2 kernel. The basis weights are Gaussian and are
integrated out, leaving NUTS four parameters. The curve is then drawn exactly
from its conditional posterior.
"""

import arviz as az
import matplotlib

matplotlib.use("Agg")
import matplotlib.pyplot as plt
import numpy as np
import polars as pl
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from scipy import linalg

SEED = 100
M = 120  # basis functions
L = 100.0  # half-width of the approximation domain in km, centred on 50 km

df = pl.read_csv("data/transect.csv").sort("position")
x = df["position"].to_numpy()
y = df["temperature"].to_numpy()
n = len(y)

omega = np.pi * np.arange(1, M + 1) / (2 * L)


def basis(pos):
    return np.sin(np.outer(pos - 50 + L, omega)) / np.sqrt(L)


def weight_sd(eta, ell):
    """Square root of the Matern-5/2 spectral density."""
    lam = 5**0.5 / ell
    return eta * (16 / 3 * lam**5) ** 0.5 * (lam**2 + omega**2) ** -1.5


Phi = basis(x)
PtP, Pty, Pt1 = Phi.T @ Phi, Phi.T @ y, Phi.sum(axis=0)

with pm.Model() as model:
    mean = pm.Normal("mean_temp", 13, 5)
    eta = pm.HalfNormal("eta", 4)  # SD of the true temperature
    ell = pm.LogNormal("lengthscale", np.log(10), 0.75)  # km
    sigma = pm.HalfNormal("sigma", 2)  # sensor noise

    # y ~ N(mean, Phi S^2 Phi' + sigma^2 I), through the Woodbury identity
    s = weight_sd(eta, ell)
    chol = pt.linalg.cholesky(pt.eye(M) + s[:, None] * PtP * s[None, :] / sigma**2)
    u = pt.linalg.solve_triangular(chol, s * (Pty - mean * Pt1) / sigma**2, lower=True)
    rss = n * (y.var() + (y.mean() - mean) ** 2)
    pm.Potential(
        "marginal_loglik",
        -0.5 * n * pt.log(2 * np.pi * sigma**2)
        - pt.log(pt.diag(chol)).sum()
        - 0.5 * (rss / sigma**2 - (u**2).sum()),
    )

    idata = pm.sample(draws=750, tune=500, chains=4, cores=1, random_seed=SEED, progressbar=False)

# Draw the basis weights given each hyperparameter draw
names = ["mean_temp", "eta", "lengthscale", "sigma"]
hyper = np.column_stack([idata.posterior[v].values.ravel() for v in names])
rng = np.random.default_rng(SEED)
W = np.empty((len(hyper), M))
for i, (m_i, eta_i, ell_i, sig_i) in enumerate(hyper):
    s = weight_sd(eta_i, ell_i)
    C = linalg.cholesky(np.eye(M) + np.outer(s, s) * PtP / sig_i**2, lower=True)
    u = linalg.solve_triangular(C, s * (Pty - m_i * Pt1) / sig_i**2, lower=True)
    W[i] = s * linalg.solve_triangular(C.T, u + rng.standard_normal(M))

grid = np.linspace(0, 100, 501)
f = hyper[:, [0]] + W @ basis(grid).T
post = idata.posterior.to_dataset().assign_coords(position=grid)
post["curve"] = (
    ("chain", "draw", "position"),
    f.reshape(post.sizes["chain"], post.sizes["draw"], -1),
)
idata["posterior"] = post

line = np.linspace(0, 100, 201)
curves = (hyper[:, [0]] + W @ basis(line).T).reshape(*idata.posterior["sigma"].shape, -1)
asked = np.searchsorted(line, [5, 20, 35, 60, 90])
idata.posterior["true_temperature"] = xr.Variable(("chain", "draw", "place"), curves[..., asked])
gaps = [((curves[..., lag:] - curves[..., :-lag]) ** 2).mean(axis=-1) for lag in range(1, 80)]
excess = np.stack([0 * gaps[0], *gaps], axis=-1) - curves.var(axis=-1, keepdims=True)
first = (excess >= 0).argmax(axis=-1, keepdims=True)
under, over = (np.take_along_axis(excess, lag, axis=-1) for lag in (first - 1, first))
distance_km = 0.5 * (first - over / (over - under))[..., 0]
idata.posterior["alike_distance"] = xr.Variable(("chain", "draw"), distance_km)
idata.posterior["noise_sd"] = idata.posterior["sigma"]
idata.to_netcdf("results.nc")

print("Posterior median [95% interval]")
for name, d in [*zip(names, hyper.T), ("distance to corr 0.5", 1.042 * hyper[:, 2])]:
    lo, med, hi = np.quantile(d, [0.025, 0.5, 0.975])
    print(f"{name:21s} {med:.3f} [{lo:.3f}, {hi:.3f}]")

diag = az.summary(idata, var_names=names + ["curve"], kind="diagnostics", round_to=4)
print("\nDivergences:", int(idata.sample_stats["diverging"].sum()))
print("Max R-hat:", diag["r_hat"].max())
print(f"Min ESS: bulk {diag['ess_bulk'].min():.0f}, tail {diag['ess_tail'].min():.0f}")

# Accuracy of the approximation over the plausible lengthscales
B = basis(grid)
for ell_i in np.quantile(hyper[:, 2], [0.025, 0.975]):
    d = np.sqrt(5) * np.abs(grid[:, None] - grid) / ell_i
    err = (B * weight_sd(1, ell_i) ** 2) @ B.T - (1 + d + d**2 / 3) * np.exp(-d)
    print(f"Max kernel error at lengthscale {ell_i:.1f}: {np.abs(err).max():.1e}")

resid = y - hyper[:, 0].mean() - Phi @ W.mean(axis=0)
print(f"Residual lag-1 autocorrelation: {np.corrcoef(resid[1:], resid[:-1])[0, 1]:.3f}")
print(f"Residuals within 1.96 sigma: {(np.abs(resid) < 1.96 * hyper[:, 3].mean()).mean():.1%}")

lo, med, hi = np.quantile(f, [0.025, 0.5, 0.975], axis=0)
pl.DataFrame({"position": grid, "median": med, "lower95": lo, "upper95": hi}).write_csv(
    "temperature.csv"
)
print(f"\nTypical 95% half-width: {np.median(hi - lo) / 2:.2f} C")
for label, i in [("Coldest", med.argmin()), ("Warmest", med.argmax())]:
    print(f"{label}: {med[i]:.2f} [{lo[i]:.2f}, {hi[i]:.2f}] at {grid[i]:.1f} km")

fig, ax = plt.subplots(figsize=(11, 4), layout="constrained")
ax.plot(x, y, ".", ms=2, color="0.7", label="Readings")
ax.fill_between(grid, lo, hi, alpha=0.5, zorder=3, label="95% interval")
ax.plot(grid, med, zorder=4, label="True temperature")
ax.set(xlabel="Position (km)", ylabel="Temperature (C)")
ax.legend()
fig.savefig("temperature.png", dpi=130)
