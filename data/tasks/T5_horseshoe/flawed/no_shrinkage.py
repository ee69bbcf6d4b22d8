"""Every slope has the same wide prior, so nothing expects most of them to be near zero."""

import os

# The fit is so short that fully optimised code would cost more time than it saves.
os.environ["NUMBA_OPT"] = "0"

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

with pm.Model(coords={"predictor": predictors, "boundary": ["1|2", "2|3"]}):
    slope = pm.Normal("slope", 0, 1, dims="predictor")
    ordered = pm.distributions.transforms.ordered
    cutpoints = pm.Normal("cutpoints", [-1, 1], 2, transform=ordered, dims="boundary")
    pm.OrderedLogistic(
        "satfin", pm.math.dot(x, slope), cutpoints, compute_p=False, observed=satisfaction
    )
    idata = pm.sample(600, chains=2, random_seed=5)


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
print(az.summary(idata))
