import arviz as az
import numpy as np
import polars as pl
import pymc as pm
import xarray as xr

table = pl.read_csv("data/faults.csv")
week, faults = table["week"].to_numpy(), table["faults"].to_numpy()

with pm.Model(coords={"candidate": week[1:]}):
    before = pm.Gamma("rate_before", 2, 0.25)
    after = pm.Gamma("rate_after", 2, 0.25)
    early, late = (pm.logp(pm.Poisson.dist(rate), faults) for rate in (before, after))
    log_joint = (early - late).cumsum()[:-1] + late.sum()
    pm.Deterministic("log_joint", log_joint, dims="candidate")
    pm.Potential("faults", pm.math.logsumexp(log_joint))

    idata = pm.sample(1000, chains=2, nuts_sampler="nutpie", random_seed=10)
idata.to_netcdf("results.nc")

# Adding Gumbel noise and taking the largest draws a week with its exact probability.
log_joint = idata.posterior["log_joint"].values
noise = np.random.default_rng(10).gumbel(size=log_joint.shape)
idata.posterior["first_week_after"] = xr.Variable(
    ("chain", "draw"), week[:-1][(log_joint + noise).argmax(axis=-1)]
)
idata.to_netcdf("results.nc")

print(az.summary(idata, var_names=["first_week_after", "rate_before", "rate_after"]))
print("Divergences:", int(idata.sample_stats["diverging"].sum()))
