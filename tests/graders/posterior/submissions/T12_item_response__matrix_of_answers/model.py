"""The answers as a matrix, with difficulties and log discriminations."""

import polars as pl
import pymc as pm

y = pl.read_csv("data/answers.csv")["correct"].to_numpy().reshape(200, 15)
with pm.Model():
    theta = pm.Normal("theta", shape=(200, 1))
    log_a, b = pm.Normal("log_a", 0, 0.5, shape=15), pm.Normal("b", 0, 1.5, shape=15)
    pm.Bernoulli("y", logit_p=pm.math.exp(log_a) * (theta - b), observed=y)
    asked = [0, 3, 6, 10, 13]
    pm.Deterministic("chance_correct", pm.math.sigmoid(pm.math.exp(log_a) * (0 - b))[asked])
    pm.Deterministic(
        "separation",
        (
            pm.math.sigmoid(pm.math.exp(log_a) * (1 - b))
            - pm.math.sigmoid(pm.math.exp(log_a) * (-1 - b))
        )[asked],
    )
    pm.Deterministic("student_ability", theta[:, 0][[0, 1, 4, 5]])
    idata = pm.sample(800, chains=2, random_seed=1)
idata.to_netcdf("results.nc")
