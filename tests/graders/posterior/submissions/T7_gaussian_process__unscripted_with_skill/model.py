"""Temperature along a transect: Matern-5/2 Gaussian process, Hilbert-space approximation.

With 3,000 readings the basis weights are tightly constrained and strongly correlated,
which makes NUTS slow. The noise is Gaussian, so the weights are integrated out exactly:
NUTS samples four hyperparameters, and the curve is then drawn from its Gaussian conditional.
"""

import arviz as az
import matplotlib

matplotlib.use("Agg")
import matplotlib.pyplot as plt
import numpy as np
import polars as pl
import pymc as pm
import pytensor
import pytensor.tensor as pt
import xarray as xr
from scipy import linalg, stats

SEED = 42
M, C = 100, 2.0  # adequate for lengthscales of about 3 to 24 km
rng = np.random.default_rng(SEED)

df = pl.read_csv("data/transect.csv").sort("position")
x, y = df["position"].to_numpy(), df["temperature"].to_numpy()
n = len(y)

with pm.Model() as model:
    mean = pm.Normal("mean", 13, 5)
    ell = pm.LogNormal("ell", np.log(10), 0.7)  # lengthscale, km
    eta = pm.HalfNormal("eta", 3)  # sd of the true temperature
    sigma = pm.HalfNormal("sigma", 2)  # sensor noise

    gp = pm.gp.HSGP(m=[M], c=C, cov_func=eta**2 * pm.gp.cov.Matern52(1, ls=ell))
    phi, sqrt_psd = gp.prior_linearized(x[:, None])
    Phi = phi.eval()
    G, Phi_y, Phi_1 = Phi.T @ Phi, Phi.T @ y, Phi.sum(0)

    # y ~ MvNormal(mean, Phi diag(psd) Phi' + sigma^2 I), through the Woodbury identity
    s = sqrt_psd / sigma
    L = pt.linalg.cholesky(pt.eye(M) + s[:, None] * G * s[None, :])
    u = pt.linalg.solve_triangular(L, s * (Phi_y - mean * Phi_1) / sigma, lower=True)
    rss = n * (y.var() + (y.mean() - mean) ** 2)
    pm.Potential(
        "marginal_loglik",
        -0.5 * (rss / sigma**2 - pt.sum(u**2) + n * pt.log(2 * np.pi * sigma**2))
        - pt.log(pt.diag(L)).sum(),
    )

    m0, s0, n0 = pm.draw([mean, sqrt_psd, sigma], draws=200, random_seed=SEED)
    y0 = (
        m0[:, None]
        + (s0 * rng.normal(size=s0.shape)) @ Phi.T
        + n0[:, None] * rng.normal(size=(200, n))
    )
    print("Prior predictive 95% range:", np.percentile(y0, [2.5, 97.5]).round(1))

    idata = pm.sample(
        draws=600, tune=500, chains=4, nuts_sampler="nutpie", random_seed=SEED, progressbar=False
    )
idata.to_netcdf("results.nc")

hyper = ["mean", "ell", "eta", "sigma"]
print(az.summary(idata, var_names=hyper, ci_prob=0.95, round_to=3).to_string())
print(f"Divergences: {int(idata.sample_stats['diverging'].sum())}")

# One draw of the true temperature for each draw of the hyperparameters
post = idata.posterior
draws = {v: post[v].values.ravel() for v in hyper}
psd_fn = pytensor.function([ell, eta], sqrt_psd)
weights = np.empty((len(draws["ell"]), M))
for i, (m_i, ell_i, eta_i, sigma_i) in enumerate(zip(*draws.values())):
    sd = psd_fn(ell_i, eta_i)
    L_i = linalg.cholesky(np.eye(M) + np.outer(sd, sd) * G / sigma_i**2, lower=True)
    u_i = linalg.solve_triangular(L_i, sd * (Phi_y - m_i * Phi_1) / sigma_i**2, lower=True)
    weights[i] = sd * linalg.solve_triangular(L_i.T, u_i + rng.normal(size=M))
f = draws["mean"][:, None] + weights @ Phi.T

idata["posterior"]["curve"] = xr.DataArray(
    f.reshape(*post["ell"].shape, n),
    dims=("chain", "draw", "reading"),
    coords={"position": ("reading", x)},
)

line = np.linspace(0, 100, 201)
curves = np.array([np.interp(line, x, row) for row in f]).reshape(*post["ell"].shape, -1)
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

lo, hi = np.percentile(f, [2.5, 97.5], axis=0)
f_mean = f.mean(0)
pl.DataFrame({"position": x, "mean": f_mean, "lower_95": lo, "upper_95": hi}).write_csv(
    "temperature.csv"
)
for name, i in [("Coldest", f_mean.argmin()), ("Warmest", f_mean.argmax())]:
    print(f"{name}: {f_mean[i]:.2f} C [{lo[i]:.2f}, {hi[i]:.2f}] at {x[i]:.1f} km")
print(f"Median 95% half-width: {np.median(hi - lo) / 2:.2f} C")

# Posterior predictive and residual checks
y_rep = f[::4] + draws["sigma"][::4, None] * rng.normal(size=f[::4].shape)
p_lo, p_hi = np.percentile(y_rep, [2.5, 97.5], axis=0)
resid = y - f_mean
print(f"95% predictive coverage: {((y >= p_lo) & (y <= p_hi)).mean():.3f}")
print(
    f"Residuals: lag-1 autocorrelation {np.corrcoef(resid[1:], resid[:-1])[0, 1]:.3f}, "
    f"skew {stats.skew(resid):.2f}, excess kurtosis {stats.kurtosis(resid):.2f}"
)

# Approximation check: the exact GP's mean at the posterior median hyperparameters
h = {v: np.median(d) for v, d in draws.items()}
d = np.sqrt(5) * np.abs(x[:, None] - x) / h["ell"]
K = h["eta"] ** 2 * (1 + d + d**2 / 3) * np.exp(-d)
exact = h["mean"] + K @ linalg.solve(K + h["sigma"] ** 2 * np.eye(n), y - h["mean"], assume_a="pos")
print(f"Largest difference from the exact GP mean: {np.abs(exact - f_mean).max():.3f} C")

fig, axes = plt.subplots(2, 1, figsize=(11, 6), sharex=True, height_ratios=[3, 1])
axes[0].plot(x, y, ".", ms=2, color="grey")
axes[0].fill_between(x, lo, hi, alpha=0.5)
axes[0].plot(x, f_mean)
axes[0].set(ylabel="Temperature (C)")
axes[1].plot(x, resid, ".", ms=2, color="grey")
axes[1].set(xlabel="Position (km)", ylabel="Residual")
fig.savefig("transect.png", dpi=120, bbox_inches="tight")
