"""Two-parameter logistic item response model.

P(correct) = logistic(discrimination * (ability - difficulty))

Abilities are Normal(0, 1) in the population, which fixes the location and unit
of the scale. Positive discriminations fix its direction.
"""

import arviz as az
import numpy as np
import polars as pl
import pymc as pm
from scipy.special import expit

SEED = 15

df = pl.read_csv("data/answers.csv")
students, s_idx = np.unique(df["student"].to_numpy(), return_inverse=True)
questions, q_idx = np.unique(df["question"].to_numpy(), return_inverse=True)
y = df["correct"].to_numpy()

coords = {"student": students, "question": questions, "obs": np.arange(len(y))}
with pm.Model(coords=coords) as model:
    ability = pm.Normal("ability", 0, 1, dims="student")
    difficulty = pm.Normal("difficulty", 0, 1.5, dims="question")
    discrimination = pm.LogNormal("discrimination", 0, 0.6, dims="question")

    pm.Bernoulli(
        "correct",
        logit_p=discrimination[q_idx] * (ability[s_idx] - difficulty[q_idx]),
        observed=y,
        dims="obs",
    )
    asked = [0, 3, 6, 10, 13]
    pm.Deterministic("chance_correct", pm.math.sigmoid(discrimination * (0 - difficulty))[asked])
    pm.Deterministic(
        "separation",
        (
            pm.math.sigmoid(discrimination * (1 - difficulty))
            - pm.math.sigmoid(discrimination * (-1 - difficulty))
        )[asked],
    )
    pm.Deterministic("student_ability", ability[[0, 1, 4, 5]])

    idata = pm.sample(
        draws=1000,
        tune=1000,
        chains=4,
        cores=1,
        target_accept=0.9,
        random_seed=SEED,
        progressbar=False,
    )

idata.to_netcdf("results.nc")

diag = az.summary(idata, kind="diagnostics", round_to=4)
print("Divergences:", int(idata.sample_stats["diverging"].sum()))
print("Max R-hat:", diag["r_hat"].max())
print(f"Min ESS: bulk {diag['ess_bulk'].min():.0f}, tail {diag['ess_tail'].min():.0f}")

theta = idata.posterior["ability"].values.reshape(-1, len(students))
a = idata.posterior["discrimination"].values.reshape(-1, len(questions))
b = idata.posterior["difficulty"].values.reshape(-1, len(questions))

# Fisher information of each question, averaged over the ability distribution
nodes, weights = np.polynomial.hermite_e.hermegauss(31)
p = expit(a[..., None] * (nodes - b[..., None]))
info = a**2 * ((p * (1 - p)) @ (weights / weights.sum()))
p_bottom3 = (info.argsort(axis=1).argsort(axis=1) < 3).mean(axis=0)


def fmt(d):
    lo, med, hi = np.quantile(d, [0.025, 0.5, 0.975])
    return f"{med:5.2f} [{lo:5.2f}, {hi:5.2f}]"


print("\nQuestions from least to most informative, median [95% interval]")
print(f" Q  {'discrimination':20s}  {'difficulty':20s}  {'information':20s}  P(bottom 3)")
for j in np.argsort(np.median(info, axis=0)):
    print(
        f"{questions[j]:2d}  {fmt(a[:, j])}  {fmt(b[:, j])}  {fmt(info[:, j])}  {p_bottom3[j]:.2f}"
    )

lo, hi = np.quantile(theta, [0.025, 0.975], axis=0)
est = theta.mean(axis=0)
pl.DataFrame({"student": students, "ability": est, "lower95": lo, "upper95": hi}).write_csv(
    "abilities.csv"
)
print(f"\nAbilities: {est.min():.2f} to {est.max():.2f}, typical sd {theta.std(axis=0).mean():.2f}")
print(f"Reliability: {est.var() / (est.var() + theta.var(axis=0).mean()):.2f}")

# Posterior predictive checks
Y = np.zeros((len(students), len(questions)))
Y[s_idx, q_idx] = y
rng = np.random.default_rng(SEED)
Y_rep = rng.binomial(1, expit(a[::8, None] * (theta[::8, :, None] - b[::8, None])))


def item_rest(m):
    total = m.sum(axis=1)
    return np.array([np.corrcoef(col, total - col)[0, 1] for col in m.T])


print(
    f"\nSD of total scores: observed {Y.sum(axis=1).std():.2f}, replicated {fmt(Y_rep.sum(axis=2).std(axis=1))}"
)
print("Item-rest correlations:", item_rest(Y).round(2))
print(
    "Predictive p-values:",
    (np.array([item_rest(m) for m in Y_rep]) >= item_rest(Y)).mean(axis=0).round(2),
)
