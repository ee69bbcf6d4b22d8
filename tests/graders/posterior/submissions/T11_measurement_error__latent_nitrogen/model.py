"""Each field's true nitrogen is a latent variable, on a standardised scale."""

import polars as pl
import pymc as pm

d = pl.read_csv("data/fields.csv")
x, se, y = (d[name].to_numpy() for name in ("nitrogen", "nitrogen_se", "harvest"))
with pm.Model():
    s = pm.HalfNormal("s")
    true = pm.Normal("true", pm.Normal("m"), s, shape=len(x))
    pm.Normal("x", true, se / x.std(), observed=(x - x.mean()) / x.std())
    b = pm.Normal("b")
    pm.Normal(
        "y", pm.Normal("a") + b * true, pm.Gamma("sd", 4, 6), observed=(y - y.mean()) / y.std()
    )
    pm.Deterministic("nitrogen_slope", b * y.std() / x.std())
    pm.Deterministic("true_nitrogen_sd", s * x.std())
    idata = pm.sample(5000, chains=2, target_accept=0.9, random_seed=1)
idata.to_netcdf("results.nc")
