"""Gaussian mixtures of two to four components, compared by leave-one-out prediction."""

import arviz as az
import numpy as np
import polars as pl
import pymc as pm
import xarray as xr
from scipy import stats

x = pl.read_csv("data/synthetic/mixture_data.csv")["x"].to_numpy()


def fit(count):
    with pm.Model(coords={"component": np.arange(count), "point": np.arange(len(x))}):
        weight = pm.Dirichlet("weight", np.full(count, 2.0), dims="component")
        # Ordered means give each label one meaning.
        ordered = pm.distributions.transforms.ordered
        mean = pm.Normal("mean", np.linspace(-4, 4, count), 3, transform=ordered, dims="component")
        spread = pm.LogNormal("spread", 0, 0.7, dims="component")
        pm.NormalMixture("x", weight, mean, spread, observed=x, dims="point")

        start = {"mean": np.quantile(x, (np.arange(count) + 0.5) / count)}
        idata = pm.sample(
            1000, chains=4, nuts_sampler="nutpie", target_accept=0.9, initvals=start, random_seed=4
        )
        idata.to_netcdf("results.nc")
        pm.compute_log_likelihood(idata)
    return idata


fits = {count: fit(count) for count in (2, 3, 4)}
elpd = {count: float(az.loo(idata).elpd) for count, idata in fits.items()}
# A difference under 4 is too small to be worth another component.
chosen = min(count for count in fits if elpd[count] > max(elpd.values()) - 4)
idata = fits[chosen]

shares, means, sds = (idata.posterior[name].values for name in ("weight", "mean", "spread"))
points = np.array([-5, -2.5, 0, 2.5, 5])
parts = shares[..., None] * stats.norm.pdf(points, means[..., None], sds[..., None])
idata.posterior["density"] = xr.Variable(("chain", "draw", "at"), parts.sum(axis=2))
outer = parts[..., [0, -1]].argmax(axis=2)
for name, values in {"outer_mean": means, "outer_sd": sds, "outer_share": shares}.items():
    idata.posterior[name] = xr.Variable(
        ("chain", "draw", "side"), np.take_along_axis(values, outer, axis=2)
    )
idata.to_netcdf("results.nc")

print(f"{chosen} components; elpd by count: {elpd}")
print(az.summary(idata))
print("Divergences:", int(idata.sample_stats["diverging"].sum()))
