"""Every question is assumed to separate the students equally well."""

import arviz as az
import numpy as np
import polars as pl
import pymc as pm

table = pl.read_csv("data/answers.csv")
students, student = np.unique(table["student"].to_numpy(), return_inverse=True)
questions, question = np.unique(table["question"].to_numpy(), return_inverse=True)

coords = {"student": students, "question": questions, "answer": np.arange(len(table))}
with pm.Model(coords=coords):
    ability = pm.Normal("ability", 0, 1, dims="student")
    difficulty = pm.Normal("difficulty", 0, 2, dims="question")
    log_odds = ability[student] - difficulty[question]
    pm.Bernoulli("correct", logit_p=log_odds, observed=table["correct"].to_numpy(), dims="answer")
    asked = [0, 3, 6, 10, 13]
    pm.Deterministic("chance_correct", pm.math.sigmoid(-difficulty)[asked])
    pm.Deterministic(
        "separation", (pm.math.sigmoid(1 - difficulty) - pm.math.sigmoid(-1 - difficulty))[asked]
    )
    pm.Deterministic("student_ability", ability[[0, 1, 4, 5]])
    idata = pm.sample(500, chains=2, random_seed=12)

idata.to_netcdf("results.nc")
print(az.summary(idata, var_names=["difficulty"]))
