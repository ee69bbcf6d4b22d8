"""The change is assumed to fall half way through, and is never estimated."""

import arviz as az
import polars as pl
import pymc as pm

table = pl.read_csv("data/faults.csv")
week, faults = table["week"].to_numpy(), table["faults"].to_numpy()

with pm.Model(coords={"week": week}):
    before = pm.Gamma("rate_before", 2, 0.25)
    after = pm.Gamma("rate_after", 2, 0.25)
    pm.Poisson("faults", pm.math.switch(week <= 75, before, after), observed=faults, dims="week")
    pm.Deterministic("first_week_after", 76 + 0 * before)
    idata = pm.sample(500, chains=2, random_seed=10)

idata.to_netcdf("results.nc")
print(az.summary(idata, var_names=["rate_before", "rate_after"]))
