import numpy as np
import polars as pl
import pymc as pm

d = pl.read_csv("data/faults.csv")
week, faults = d["week"].to_numpy(), d["faults"].to_numpy()
with pm.Model():
    before, after = pm.Gamma("rate_before", 2, 0.25), pm.Gamma("rate_after", 2, 0.25)
    change = pm.Uniform("change", 1, 150)
    rate = before + (after - before) * pm.math.sigmoid(2 * (week - change))
    pm.Poisson("faults", rate, observed=faults)
    pm.Deterministic("first_week_after", pm.math.ceil(change))
    start = {"change": week[np.abs(np.cumsum(faults - faults.mean())).argmax()]}
    idata = pm.sample(chains=2, target_accept=0.95, initvals=start, random_seed=1)
idata.to_netcdf("results.nc")
