"""A two-parameter logistic item response model."""

import arviz as az
import numpy as np
import polars as pl
import pymc as pm

table = pl.read_csv("data/answers.csv")
students, student = np.unique(table["student"].to_numpy(), return_inverse=True)
questions, question = np.unique(table["question"].to_numpy(), return_inverse=True)

coords = {"student": students, "question": questions, "answer": np.arange(len(table))}
with pm.Model(coords=coords):
    # Standard normal abilities fix the scale, and positive discriminations its direction.
    ability = pm.Normal("ability", 0, 1, dims="student")
    discrimination = pm.LogNormal("discrimination", 0, 0.7, dims="question")
    # An intercept samples better than a difficulty, which a weak question barely determines.
    easiness = pm.Normal("easiness", 0, 2, dims="question")
    pm.Deterministic("difficulty", -easiness / discrimination, dims="question")
    log_odds = easiness[question] + discrimination[question] * ability[student]
    pm.Bernoulli("correct", logit_p=log_odds, observed=table["correct"].to_numpy(), dims="answer")
    asked = [0, 3, 6, 10, 13]
    pm.Deterministic("chance_correct", pm.math.sigmoid(easiness)[asked])
    pm.Deterministic(
        "separation",
        (pm.math.sigmoid(easiness + discrimination) - pm.math.sigmoid(easiness - discrimination))[
            asked
        ],
    )
    pm.Deterministic("student_ability", ability[[0, 1, 4, 5]])

    idata = pm.sample(1000, chains=4, nuts_sampler="nutpie", random_seed=12)
    idata.to_netcdf("results.nc")
    pm.compute_log_likelihood(idata)
idata.to_netcdf("results.nc")

print(az.summary(idata, var_names=["discrimination", "difficulty"]))
print("Divergences:", int(idata.sample_stats["diverging"].sum()))
