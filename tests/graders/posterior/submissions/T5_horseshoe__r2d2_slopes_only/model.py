import arviz as az
import numpy as np
import polars as pl
import pymc as pm
import xarray as xr
from scipy import special

df = pl.read_csv("data/gss_2022_clean.csv")
x = df.select(pl.exclude("satfin", "satjob")).to_numpy()
x = (x - x.mean(axis=0)) / x.std(axis=0)
y = df["satfin"].to_numpy().astype(int) - 1
with pm.Model():
    r2 = pm.Beta("r2", 1, 4)
    share = pm.Dirichlet("share", np.full(11, 0.5))
    z = pm.Normal("z", shape=11)
    beta = pm.Deterministic("beta", z * pm.math.sqrt(share * 3.3 * r2 / (1 - r2)))
    cuts = pm.Normal("cuts", [-1, 1], 2, transform=pm.distributions.transforms.ordered)
    pm.OrderedLogistic("y", x @ beta, cuts, observed=y, compute_p=False)
    idata = pm.sample(
        500, chains=4, target_accept=0.97, random_seed=1, var_names=["beta", "cuts", "r2"]
    )

slopes, cuts = idata.posterior["beta"].values, idata.posterior["cuts"].values
above = (slopes @ x.T)[..., None] - cuts[..., None, :]
asked = ["age", "sex", "hlthdep", "stress", "feelnerv", "worry", "anxiety", "wrkmeangfl"]
asked += ["richwork", "realrinc", "hours_worked"]
raised = [
    special.expit(
        above
        + slopes[..., df.select(pl.exclude("satfin", "satjob")).columns.index(name), None, None]
    )
    .sum(axis=-1)
    .mean(axis=-1)
    for name in asked
]
effects = np.stack(raised, axis=-1) - special.expit(above).sum(axis=-1).mean(axis=-1)[..., None]
idata.posterior["predictor_effect"] = xr.Variable(("chain", "draw", "asked"), effects)
idata.to_netcdf("results.nc")
print(az.summary(idata))
