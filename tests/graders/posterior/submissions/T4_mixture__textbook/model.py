"""Gaussian mixtures with 2, 3 and 4 components, compared by LOO."""

import arviz as az
import numpy as np
import polars as pl
import pymc as pm
import xarray as xr
from scipy import stats

x = pl.read_csv("data/synthetic/mixture_data.csv")["x"].to_numpy()


def fit(k):
    with pm.Model(coords={"component": range(k), "obs": range(len(x))}):
        w = pm.Dirichlet("w", np.full(k, 2.0), dims="component")
        # Increasing means pin the labels
        mu = pm.Normal(
            "mu",
            np.linspace(-4, 4, k),
            3,
            dims="component",
            transform=pm.distributions.transforms.ordered,
        )
        sigma = pm.LogNormal("sigma", 0, 0.7, dims="component")
        pm.NormalMixture("x", w=w, mu=mu, sigma=sigma, observed=x, dims="obs")
        idata = pm.sample(
            1000,
            chains=4,
            nuts_sampler="nutpie",
            target_accept=0.9,
            initvals={"mu": np.quantile(x, (np.arange(k) + 0.5) / k)},
            random_seed=k,
        )
        pm.compute_log_likelihood(idata)
    return idata


fits = {k: fit(k) for k in (2, 3, 4)}
elpd = {k: az.loo(f).elpd for k, f in fits.items()}
# Fewest components within 4 elpd of the best
best = min(k for k in fits if elpd[k] > max(elpd.values()) - 4)

shares, means, sds = (fits[best].posterior[name].values for name in ("w", "mu", "sigma"))
points = np.array([-5, -2.5, 0, 2.5, 5])
parts = shares[..., None] * stats.norm.pdf(points, means[..., None], sds[..., None])
fits[best].posterior["density"] = xr.Variable(("chain", "draw", "at"), parts.sum(axis=2))
outer = parts[..., [0, -1]].argmax(axis=2)
for name, values in {"outer_mean": means, "outer_sd": sds, "outer_share": shares}.items():
    fits[best].posterior[name] = xr.Variable(
        ("chain", "draw", "side"), np.take_along_axis(values, outer, axis=2)
    )
fits[best].to_netcdf("results.nc")

print(elpd, "chosen:", best)
print(az.summary(fits[best]))
print("divergences:", int(fits[best].sample_stats["diverging"].sum()))
