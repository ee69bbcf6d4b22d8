"""Gaussian mixtures with 2-4 components, compared by PSIS-LOO."""

import arviz as az
import matplotlib

matplotlib.use("Agg")
import matplotlib.pyplot as plt
import numpy as np
import polars as pl
import pymc as pm
import xarray as xr
from scipy import stats

SEED = 42
PARAMS = ["mu", "sigma", "w"]

x = pl.read_csv("data/synthetic/mixture_data.csv")["x"].to_numpy()


def fit(k):
    coords = {"component": np.arange(1, k + 1), "obs": np.arange(len(x))}
    with pm.Model(coords=coords):
        # Ordering the means rules out label switching
        mu = pm.Normal(
            "mu",
            x.mean(),
            1.5 * x.std(),
            dims="component",
            transform=pm.distributions.transforms.ordered,
        )
        sigma = pm.LogNormal("sigma", np.log(x.std() / 4), 0.75, dims="component")
        w = pm.Dirichlet("w", np.full(k, 2.0), dims="component")
        pm.NormalMixture("x", w=w, mu=mu, sigma=sigma, observed=x, dims="obs")

        idata = pm.sample(
            draws=750,
            tune=750,
            chains=4,
            cores=1,
            target_accept=0.9,
            initvals={"mu": np.quantile(x, (np.arange(k) + 0.5) / k)},
            random_seed=SEED,
            progressbar=False,
        )
        pm.compute_log_likelihood(idata, progressbar=False)
    return idata


fits, elpd = {}, {}
for k in (2, 3, 4):
    fits[k] = idata = fit(k)
    summary = az.summary(idata, var_names=PARAMS, round_to=3)
    loo = az.loo(idata, pointwise=True)
    elpd[k] = loo.elpd_i.values
    print(f"\nK = {k}\n{summary.to_string()}")
    print(
        f"Divergences {int(idata.sample_stats['diverging'].sum())}, "
        f"max R-hat {summary['r_hat'].max():.3f}, "
        f"min ESS {summary[['ess_bulk', 'ess_tail']].min().min():.0f}, "
        f"max Pareto k {float(loo.pareto_k.max()):.2f}",
        flush=True,
    )

# Choose the smallest model that is not clearly worse than the best one
top = max(elpd, key=lambda k: elpd[k].sum())
adequate = []
print("\nLOO comparison")
for k in fits:
    d = elpd[top] - elpd[k]
    se = np.sqrt(len(d)) * d.std()
    print(f"K = {k}: elpd {elpd[k].sum():.1f}, behind best by {d.sum():.1f} (se {se:.1f})")
    if d.sum() <= max(4, 2 * se):
        adequate.append(k)
best = min(adequate)
idata = fits[best]

shares, means, sds = (idata.posterior[name].values for name in ("w", "mu", "sigma"))
points = np.array([-5, -2.5, 0, 2.5, 5])
parts = shares[..., None] * stats.norm.pdf(points, means[..., None], sds[..., None])
idata.posterior["density"] = xr.Variable(("chain", "draw", "at"), parts.sum(axis=2))
outer = parts[..., [0, -1]].argmax(axis=2)
for name, values in {"outer_mean": means, "outer_sd": sds, "outer_share": shares}.items():
    idata.posterior[name] = xr.Variable(
        ("chain", "draw", "side"), np.take_along_axis(values, outer, axis=2)
    )
idata.to_netcdf("results.nc")

print(f"\nChosen: K = {best}. Posterior mean [95% interval]")
draws = {p: idata.posterior[p].values.reshape(-1, best) for p in PARAMS}
for j in range(best):
    cells = []
    for p in PARAMS:
        lo, hi = np.quantile(draws[p][:, j], [0.025, 0.975])
        cells.append(f"{p} {draws[p][:, j].mean():.2f} [{lo:.2f}, {hi:.2f}]")
    print(f"Component {j + 1}:", "  ".join(cells))

grid = np.linspace(x.min() - 1, x.max() + 1, 300)
parts = draws["w"][::5] * stats.norm.pdf(grid[:, None, None], draws["mu"][::5], draws["sigma"][::5])
fig, ax = plt.subplots(figsize=(8, 4), layout="constrained")
ax.hist(x, bins=50, density=True, color="0.8", label="Data")
ax.fill_between(
    grid,
    *np.quantile(parts.sum(axis=2), [0.025, 0.975], axis=1),
    alpha=0.4,
    label="Mixture density, 95% interval",
)
ax.plot(grid, parts.mean(axis=1), "--")
ax.set(xlabel="x", ylabel="Density")
ax.legend()
fig.savefig("mixture_fit.png", dpi=130)
