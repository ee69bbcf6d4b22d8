"""Ordinal regression of financial satisfaction with a regularized horseshoe."""

import arviz as az
import numpy as np
import polars as pl
import pymc as pm
import xarray as xr
from scipy import special

df = pl.read_csv("data/gss_2022_clean.csv")
names = [c for c in df.columns if c != "satjob"]
X = df.select(names).to_numpy()
X = (X - X.mean(0)) / X.std(0)
y = df["satfin"].to_numpy().astype(int) - 1
n, p = X.shape

with pm.Model(coords={"predictor": names, "boundary": range(2), "obs": range(n)}):
    # Expect about three relevant predictors
    tau = pm.HalfStudentT("tau", nu=3, sigma=3 / (p - 3) * 2 / np.sqrt(n))
    lam = pm.HalfStudentT("lam", nu=3, sigma=1, dims="predictor")
    slab = pm.InverseGamma("slab", 4, 4)
    scale = tau * lam * pm.math.sqrt(slab / (slab + (tau * lam) ** 2))
    z = pm.Normal("z", 0, 1, dims="predictor")
    beta = pm.Deterministic("beta", z * scale, dims="predictor")
    cutpoints = pm.Normal(
        "cutpoints", [-1, 1], 1.5, dims="boundary", transform=pm.distributions.transforms.ordered
    )
    pm.OrderedLogistic(
        "y", eta=pm.math.dot(X, beta), cutpoints=cutpoints, compute_p=False, observed=y, dims="obs"
    )
    idata = pm.sample(
        500, tune=500, chains=4, nuts_sampler="nutpie", target_accept=0.99, random_seed=5
    )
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

print(az.summary(idata, var_names=["beta", "tau"]))
print("divergences:", int(idata.sample_stats["diverging"].sum()))
lo, hi = idata.posterior["beta"].quantile([0.05, 0.95], ("chain", "draw")).values
for name, a, b in zip(names, lo, hi):
    print(name, "important" if a * b > 0 else "shrunk towards zero")
