"""Poisson counts whose rate steps from one level to another at an unknown time."""

import arviz as az
import numpy as np
import polars as pl
import pymc as pm

table = pl.read_csv("data/faults.csv")
week, faults = table["week"].to_numpy(), table["faults"].to_numpy()

with pm.Model(coords={"week": week}):
    before = pm.Gamma("before", 2, 0.25)
    after = pm.Gamma("after", 2, 0.25)
    change = pm.Uniform("change", 1, 150)
    # A step about a week wide has the gradient that the sampler needs.
    share_after = pm.math.sigmoid(2 * (week - change))
    rate = before + (after - before) * share_after
    pm.Poisson("faults", rate, observed=faults, dims="week")

    # A step's position has local modes, so start at the split that a running sum suggests.
    start = {"change": week[np.abs(np.cumsum(faults - faults.mean())).argmax()]}
    idata = pm.sample(
        1000, chains=4, nuts_sampler="nutpie", target_accept=0.95, initvals=start, random_seed=10
    )
    idata.to_netcdf("results.nc")
    pm.compute_log_likelihood(idata)
idata.to_netcdf("results.nc")

print(az.summary(idata, var_names=["change", "before", "after"]))
print("Divergences:", int(idata.sample_stats["diverging"].sum()))
