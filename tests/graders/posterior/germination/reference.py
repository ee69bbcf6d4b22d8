"""A binomial regression with an effect for each plate."""

import polars as pl
import pymc as pm

plates = pl.read_csv("data/plates.csv")
extract, seeds, germinated = plates.drop("plate").to_numpy().T

with pm.Model():
    baseline = pm.Normal("baseline", 0, 2)
    extract_effect = pm.Normal("extract_effect", 0, 2)
    plate_sd = pm.HalfNormal("plate_sd", 1)
    plate = plate_sd * pm.Normal("offset", 0, 1, shape=len(plates))
    log_odds = baseline + extract_effect * extract + plate
    pm.Binomial("germinated", seeds, logit_p=log_odds, observed=germinated)
    idata = pm.sample(1000, chains=4, target_accept=0.9, random_seed=1)
idata.to_netcdf("results.nc")
