"""Two-parameter logistic item response model."""

import arviz as az
import matplotlib

matplotlib.use("Agg")
import matplotlib.pyplot as plt
import numpy as np
import polars as pl
import pymc as pm
from scipy.special import expit

SEED = 42

df = pl.read_csv("data/answers.csv").sort("student", "question")
students, s_idx = np.unique(df["student"].to_numpy(), return_inverse=True)
questions, q_idx = np.unique(df["question"].to_numpy(), return_inverse=True)
y = df["correct"].to_numpy()
S, Q = len(students), len(questions)

coords = {"student": students, "question": questions, "obs": np.arange(len(y))}
with pm.Model(coords=coords) as model:
    # Ability ~ N(0, 1) fixes the origin and unit; positive discrimination fixes the direction
    ability = pm.Normal("ability", 0, 1, dims="student")
    discrimination = pm.LogNormal("discrimination", 0, 0.7, dims="question")
    difficulty = pm.Normal("difficulty", 0, 2, dims="question")

    logit_p = discrimination[q_idx] * (ability[s_idx] - difficulty[q_idx])
    pm.Bernoulli("correct", logit_p=logit_p, observed=y, dims="obs")

    prior = pm.sample_prior_predictive(draws=200, random_seed=SEED)
    prior_share = prior.prior_predictive["correct"].values.reshape(-1, S, Q).mean(1)
    print(
        "Prior share correct per question 5/50/95%:",
        np.percentile(prior_share, [5, 50, 95]).round(2),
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
        target_accept=0.9,
        nuts_sampler="nutpie",
        random_seed=SEED,
        progressbar=False,
    )
idata.to_netcdf("results.nc")

# Convergence
print(f"Divergences: {int(idata.sample_stats['diverging'].sum())}")
for v in ["ability", "discrimination", "difficulty"]:
    s = az.summary(idata, var_names=[v], round_to=3)
    print(
        f"{v}: max R-hat {s['r_hat'].max()}, min ESS bulk {s['ess_bulk'].min():.0f}, tail {s['ess_tail'].min():.0f}"
    )

post = idata.posterior
theta = post["ability"].values.reshape(-1, S)
a = post["discrimination"].values.reshape(-1, Q)
b = post["difficulty"].values.reshape(-1, Q)

lo, hi = np.percentile(theta, [2.5, 97.5], axis=0)
pl.DataFrame(
    {"student": students, "ability": theta.mean(0), "lower_95": lo, "upper_95": hi}
).write_csv("abilities.csv")
print(
    f"\nAbilities run from {theta.mean(0).min():.2f} to {theta.mean(0).max():.2f}, typical sd {theta.std(0).mean():.2f}"
)

# Fisher information of each question, averaged over the ability distribution
grid = np.linspace(-4, 4, 81)
weights = np.exp(-(grid**2) / 2)
p = expit(a[..., None] * (grid - b[..., None]))
info_curves = a[..., None] ** 2 * p * (1 - p)
info = info_curves @ (weights / weights.sum())
in_bottom3 = (info.argsort(1).argsort(1) < 3).mean(0)


def fmt(d):
    return "{:5.2f} [{:5.2f}, {:5.2f}]".format(*np.percentile(d, [50, 2.5, 97.5]))


print("\nLeast informative first (median, 95% interval)")
print(" Q  discrimination        difficulty            information           P(bottom 3)")
for j in np.argsort(info.mean(0)):
    print(
        f"{questions[j]:2d}  {fmt(a[:, j])}  {fmt(b[:, j])}  {fmt(info[:, j])}  {in_bottom3[j]:.2f}"
    )

fig, ax = plt.subplots(figsize=(8, 5))
for j in range(Q):
    ax.plot(grid, info_curves[:, j].mean(0), color=plt.cm.tab20(j), label=f"Q{questions[j]}")
ax.set(xlabel="Ability", ylabel="Information")
ax.legend(ncol=2, fontsize=8)
fig.savefig("information.png", dpi=120, bbox_inches="tight")

# Posterior predictive check
with model:
    pp = pm.sample_posterior_predictive(
        idata.posterior.to_dataset().isel(draw=slice(None, None, 10)),
        random_seed=SEED,
        progressbar=False,
    )
rep = pp.posterior_predictive["correct"].values.reshape(-1, S, Q)
Y = y.reshape(S, Q)


def item_rest(m):
    return np.array([np.corrcoef(m[:, j], m.sum(1) - m[:, j])[0, 1] for j in range(Q)])


lo, hi = np.percentile([item_rest(m) for m in rep], [2.5, 97.5], axis=0)
r = item_rest(Y)
print("\nItem-rest correlations:", r.round(2))
print("Outside their 95% predictive interval: questions", questions[(r < lo) | (r > hi)])
print(
    f"SD of total scores: {Y.sum(1).std():.2f}, predicted {np.percentile(rep.sum(2).std(1), [2.5, 97.5]).round(2)}"
)
