import arviz as az
import numpy as np
import polars as pl
import pymc as pm

df = pl.read_csv("data/answers.csv")
s = df["student"].to_numpy() - 1
q = df["question"].to_numpy() - 1

with pm.Model(coords={"student": np.arange(1, 201), "question": np.arange(1, 16)}):
    ability = pm.Normal("ability", 0, 1, dims="student")
    difficulty = pm.Normal("difficulty", 0, 1.5, dims="question")
    discrimination = pm.LogNormal("discrimination", 0, 0.6, dims="question")
    pm.Bernoulli(
        "correct",
        logit_p=discrimination[q] * (difficulty[q] - ability[s]),
        observed=df["correct"].to_numpy(),
    )
    asked = [0, 3, 6, 10, 13]
    pm.Deterministic("chance_correct", pm.math.sigmoid(discrimination * (difficulty - 0))[asked])
    pm.Deterministic(
        "separation",
        (
            pm.math.sigmoid(discrimination * (difficulty - 1))
            - pm.math.sigmoid(discrimination * (difficulty - -1))
        )[asked],
    )
    pm.Deterministic("student_ability", ability[[0, 1, 4, 5]])
    idata = pm.sample(
        700, tune=500, chains=2, cores=1, target_accept=0.9, random_seed=2718, progressbar=False
    )

sharpness = idata.posterior["discrimination"].mean(("chain", "draw"))
print("Least informative questions:", sharpness.sortby(sharpness)["question"].values[:3])

idata.to_netcdf("results.nc")
print(az.summary(idata, var_names=["discrimination", "difficulty"]))
everything = az.summary(idata, kind="diagnostics", round_to=3)
divergences = int(idata.sample_stats["diverging"].sum())
print(
    "max R-hat",
    everything["r_hat"].max(),
    "min ESS",
    everything["ess_bulk"].min(),
    "divergences",
    divergences,
)
print(
    "Trustworthy:",
    everything["r_hat"].max() < 1.05 and everything["ess_bulk"].min() > 100 and divergences < 3,
)
