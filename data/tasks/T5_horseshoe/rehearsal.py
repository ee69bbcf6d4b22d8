"""Ordered logistic regression of financial satisfaction, with a regularised horseshoe."""

import os

# The fit is so short that fully optimised code would cost more time than it saves.
os.environ["NUMBA_OPT"] = "1"

import arviz as az
import numpy as np
import polars as pl
import pymc as pm
import xarray as xr
from scipy import special

survey = pl.read_csv("data/gss_2022_clean.csv")
predictors = [name for name in survey.columns if name not in ("satfin", "satjob")]
x = survey.select(predictors).to_numpy()
x = (x - x.mean(axis=0)) / x.std(axis=0)
satisfaction = survey["satfin"].to_numpy().astype(int) - 1
people, candidates = x.shape

coords = {"predictor": predictors, "boundary": ["1|2", "2|3"], "person": np.arange(people)}
with pm.Model(coords=coords):
    # The global scale expects about three predictors to matter (Piironen and Vehtari, 2017).
    overall = pm.HalfNormal("overall", 3 / (candidates - 3) * 2 / np.sqrt(people))
    local = pm.HalfStudentT("local", nu=2, sigma=1, dims="predictor")
    slab = pm.InverseGamma("slab", 3, 2)
    scale = overall * local * pm.math.sqrt(slab / (slab + (overall * local) ** 2))
    raw = pm.Normal("raw", 0, 1, dims="predictor")
    slope = pm.Deterministic("slope", raw * scale, dims="predictor")
    ordered = pm.distributions.transforms.ordered
    cutpoints = pm.Normal("cutpoints", [-1, 1], 2, transform=ordered, dims="boundary")
    pm.OrderedLogistic(
        "satfin",
        pm.math.dot(x, slope),
        cutpoints,
        compute_p=False,
        observed=satisfaction,
        dims="person",
    )
    idata = pm.sample(1200, chains=2, nuts_sampler="nutpie", target_accept=0.98, random_seed=5)


slopes, cuts = idata.posterior["slope"].values, idata.posterior["cutpoints"].values
above = (slopes @ x.T)[..., None] - cuts[..., None, :]
asked = ["age", "sex", "hlthdep", "stress", "feelnerv", "worry", "anxiety", "wrkmeangfl"]
asked += ["richwork", "realrinc", "hours_worked"]
raised = [
    special.expit(above + slopes[..., predictors.index(name), None, None])
    .sum(axis=-1)
    .mean(axis=-1)
    for name in asked
]
effects = np.stack(raised, axis=-1) - special.expit(above).sum(axis=-1).mean(axis=-1)[..., None]
idata.posterior["predictor_effect"] = xr.Variable(("chain", "draw", "asked"), effects)
idata.to_netcdf("results.nc")
print(az.summary(idata, var_names=["slope", "overall"]))
print("Divergences:", int(idata.sample_stats["diverging"].sum()))
low, high = idata.posterior["slope"].quantile([0.05, 0.95], ("chain", "draw")).values
print(
    "These matter:", [name for name, a, b in zip(predictors, low, high, strict=True) if a * b > 0]
)
