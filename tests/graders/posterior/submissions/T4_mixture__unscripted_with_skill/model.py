"""Gaussian mixtures with 2 to 4 components, compared by LOO."""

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


def build(k):
    with pm.Model(coords={"component": np.arange(k), "obs": np.arange(len(x))}) as model:
        w = pm.Dirichlet("w", a=np.full(k, 2.0), dims="component")
        # Ordered means prevent label switching
        mu = pm.Normal(
            "mu",
            mu=x.mean(),
            sigma=1.5 * x.std(),
            transform=pm.distributions.transforms.ordered,
            initval=np.quantile(x, (np.arange(k) + 0.5) / k),
            dims="component",
        )
        # Keeps components from collapsing onto single points
        sigma = pm.LogNormal("sigma", 0, 0.75, dims="component")
        pm.NormalMixture("x", w=w, mu=mu, sigma=sigma, observed=x, dims="obs")
    return model


models, fits, elpd = {}, {}, {}
for k in [2, 3, 4]:
    models[k] = build(k)
    with models[k]:
        if k == 3:
            prior = pm.sample_prior_predictive(draws=200, random_seed=SEED)
            print(
                "Prior predictive 95% range:",
                np.percentile(prior.prior_predictive["x"].values, [2.5, 97.5]).round(1),
            )
        fit = pm.sample(
            draws=600, tune=600, chains=4, target_accept=0.9, random_seed=SEED, progressbar=False
        )
        fit.to_netcdf(f"fit_k{k}.nc")
        # compute_log_likelihood rejects models that carry custom initial values
        models[k].rvs_to_initial_values[models[k]["mu"]] = None
        pm.compute_log_likelihood(fit, progressbar=False)
    fits[k] = fit
    loo = az.loo(fit, pointwise=True)
    elpd[k] = loo.elpd_i.values
    rhat = az.rhat(fit, var_names=PARAMS)
    print(
        f"K={k}: elpd {elpd[k].sum():.1f}, max Pareto k {float(loo.pareto_k.max()):.2f}, "
        f"max R-hat {max(float(rhat[v].max()) for v in PARAMS):.3f}, "
        f"divergences {int(fit.sample_stats['diverging'].sum())}",
        flush=True,
    )

# Choose the smallest K that is not clearly worse than the best
best = max(elpd, key=lambda k: elpd[k].sum())
adequate = []
for k in elpd:
    d = elpd[best] - elpd[k]
    se = np.sqrt(len(d) * d.var())
    print(f"K={k}: {d.sum():.1f} +/- {se:.1f} behind the best")
    if d.sum() <= max(4, 2 * se):
        adequate.append(k)
K = min(adequate)
idata = fits[K]
idata.to_netcdf("results.nc")

print(f"\nChosen: K={K}")
print(az.summary(idata, var_names=PARAMS, ci_prob=0.95, round_to=3).to_string())

# Posterior predictive check
with models[K]:
    pm.sample_posterior_predictive(
        idata, extend_inferencedata=True, random_seed=SEED, progressbar=False
    )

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

x_rep = idata.posterior_predictive["x"].values.reshape(-1, len(x))
print("\nQuantiles: observed [95% predictive interval]")
for q in [0.05, 0.25, 0.4, 0.5, 0.6, 0.75, 0.95]:
    print(
        f"  {q:.2f}: {np.quantile(x, q):.2f} {np.percentile(np.quantile(x_rep, q, axis=1), [2.5, 97.5]).round(2)}"
    )

grid = np.linspace(x.min() - 1, x.max() + 1, 300)
m, s, w = (idata.posterior[v].values.reshape(-1, K, 1)[::5] for v in PARAMS)
dens = w * stats.norm.pdf(grid, m, s)
fig, ax = plt.subplots(figsize=(8, 4))
ax.hist(x, bins=50, density=True, color="lightgrey")
ax.fill_between(grid, *np.percentile(dens.sum(1), [2.5, 97.5], axis=0), alpha=0.3)
ax.plot(grid, dens.mean(0).T)
ax.set(xlabel="x", ylabel="Density", title=f"{K}-component mixture")
fig.savefig("mixture.png", dpi=120, bbox_inches="tight")
