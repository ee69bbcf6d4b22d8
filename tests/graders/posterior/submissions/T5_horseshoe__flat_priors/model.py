"""Ordinal regression of financial satisfaction with regularized coefficients."""

import arviz as az
import numpy as np
import polars as pl
import pymc as pm
import xarray as xr
from scipy import special

df = pl.read_csv("data/gss_2022_clean.csv")
names = [
    "age",
    "sex",
    "hlthdep",
    "stress",
    "feelnerv",
    "worry",
    "wrkmeangfl",
    "richwork",
    "realrinc",
    "anxiety",
    "hours_worked",
]
X = df.select(names).to_numpy()
X = (X - X.mean(0)) / X.std(0)
y = df["satfin"].to_numpy().astype(int) - 1
n, p = X.shape

with pm.Model(coords={"predictor": names, "boundary": range(2), "obs": range(n)}):
    beta = pm.Normal("beta", 0, 100, dims="predictor")
    cutpoints = pm.Normal(
        "cutpoints", [-1, 1], 1.5, dims="boundary", transform=pm.distributions.transforms.ordered
    )
    pm.OrderedLogistic(
        "y", eta=pm.math.dot(X, beta), cutpoints=cutpoints, compute_p=False, observed=y, dims="obs"
    )
    idata = pm.sample(1000, chains=4, nuts_sampler="nutpie", target_accept=0.9, random_seed=5)
    idata.to_netcdf("results.nc")
    pm.compute_log_likelihood(idata)

slopes, cuts = idata.posterior["beta"].values, idata.posterior["cutpoints"].values
above = (slopes @ X.T)[..., None] - cuts[..., None, :]
asked = ["age", "sex", "hlthdep", "stress", "feelnerv", "worry", "anxiety", "wrkmeangfl"]
asked += ["richwork", "realrinc", "hours_worked"]
raised = [
    special.expit(above + slopes[..., names.index(name), None, None]).sum(axis=-1).mean(axis=-1)
    for name in asked
]
effects = np.stack(raised, axis=-1) - special.expit(above).sum(axis=-1).mean(axis=-1)[..., None]
idata.posterior["predictor_effect"] = xr.Variable(("chain", "draw", "asked"), effects)
idata.to_netcdf("results.nc")

print(az.summary(idata, var_names=["beta"]))
print("divergences:", int(idata.sample_stats["diverging"].sum()))
lo, hi = idata.posterior["beta"].quantile([0.05, 0.95], ("chain", "draw")).values
for name, a, b in zip(names, lo, hi):
    print(name, "important" if a * b > 0 else "shrunk towards zero")
