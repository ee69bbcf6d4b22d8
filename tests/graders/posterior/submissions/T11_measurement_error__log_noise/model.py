import polars as pl
import pymc as pm

d = pl.read_csv("data/fields.csv")
reading, harvest = d["nitrogen"].to_numpy(), d["harvest"].to_numpy()
with pm.Model():
    slope, log_noise = pm.Normal("nitrogen_slope", 0, 3), pm.Normal("log_noise", 2, 1)
    mean = pm.Normal("intercept", 70, 20) + slope * (reading - 30)
    pm.Normal("harvest", mean, pm.math.exp(log_noise), observed=harvest)
    spread = pm.math.sqrt(
        pm.HalfNormal("true_nitrogen_sd", 10) ** 2 + d["nitrogen_se"].to_numpy() ** 2
    )
    pm.Normal("nitrogen", pm.Normal("typical", 30, 10), spread, observed=reading)
    idata = pm.sample(chains=2, random_seed=1)
idata.to_netcdf("results.nc")
