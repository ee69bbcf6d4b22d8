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
    discrimination = pm.HalfNormal("discrimination", 1.5, dims="question")
    # An intercept samples better than a difficulty, which a weak question barely determines.
    easiness = pm.Normal("easiness", 0, 2, dims="question")
    log_odds = easiness[question] + discrimination[question] * ability[student]
    pm.Bernoulli(
        "correct",
        p=pm.math.invprobit(log_odds).clip(1e-12, 1 - 1e-12),
        observed=table["correct"].to_numpy(),
        dims="answer",
    )
    asked = [0, 3, 6, 10, 13]
    pm.Deterministic("chance_correct", pm.math.invprobit(easiness)[asked])
    pm.Deterministic(
        "separation",
        (
            pm.math.invprobit(easiness + discrimination)
            - pm.math.invprobit(easiness - discrimination)
        )[asked],
    )
    pm.Deterministic("student_ability", ability[[0, 1, 4, 5]])

    idata = pm.sample(1000, chains=2, nuts_sampler="nutpie", random_seed=12)
idata.to_netcdf("results.nc")

print(az.summary(idata, var_names=["discrimination"]))
print("Divergences:", int(idata.sample_stats["diverging"].sum()))
