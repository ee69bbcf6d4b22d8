"""Sparse ordered logistic regression (regularised horseshoe) for financial satisfaction."""

import arviz as az
import matplotlib

matplotlib.use("Agg")
import matplotlib.pyplot as plt
import numpy as np
import polars as pl
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from scipy import special

SEED = 42
predictors = [
    "age",
    "sex",
    "hlthdep",
    "stress",
    "feelnerv",
    "worry",
    "anxiety",
    "wrkmeangfl",
    "richwork",
    "realrinc",
    "hours_worked",
]

df = pl.read_csv("data/gss_2022_clean.csv")
y = df["satfin"].to_numpy().astype(int) - 1
X_raw = df.select(predictors).to_numpy()
X = (X_raw - X_raw.mean(0)) / X_raw.std(0)
N, D = X.shape
print("Outcome counts:", np.bincount(y), "| rank of X:", np.linalg.matrix_rank(X), "of", D)

# Global scale for about 3 relevant predictors (Piironen & Vehtari 2017; logistic pseudo-sd 2)
D0 = 3
tau0 = D0 / (D - D0) * 2 / np.sqrt(N)

coords = {"predictor": predictors, "threshold": ["1|2", "2|3"], "obs": np.arange(N)}
with pm.Model(coords=coords) as model:
    tau = pm.HalfStudentT("tau", nu=2, sigma=tau0)
    lam = pm.HalfCauchy("lam", 1, dims="predictor")
    c2 = pm.InverseGamma("c2", alpha=2, beta=2)  # slab: Student-t(4, 0, 1)
    z = pm.Normal("z", 0, 1, dims="predictor")
    lam_tilde = lam * pt.sqrt(c2 / (c2 + tau**2 * lam**2))
    beta = pm.Deterministic("beta", z * tau * lam_tilde, dims="predictor")

    cutpoints = pm.Normal(
        "cutpoints",
        mu=[-1, 1],
        sigma=1.5,
        transform=pm.distributions.transforms.ordered,
        dims="threshold",
    )
    pm.OrderedLogistic(
        "satfin", eta=pt.dot(X, beta), cutpoints=cutpoints, observed=y, compute_p=False, dims="obs"
    )

    prior = pm.sample_prior_predictive(draws=500, var_names=["beta"], random_seed=SEED)
    n_big = (np.abs(prior.prior["beta"].values) > 0.1).sum(-1)
    print("Prior number of |beta| > 0.1, 10/50/90%:", np.percentile(n_big, [10, 50, 90]))

    idata = pm.sample(
        draws=1000, tune=800, chains=4, target_accept=0.99, random_seed=SEED, progressbar=False
    )
idata.to_netcdf("results.nc")

# Convergence
print(az.summary(idata, var_names=["beta", "cutpoints", "tau", "c2"], round_to=3).to_string())
print(f"\nDivergences: {int(idata.sample_stats['diverging'].sum())}")

# Effects
b = idata.posterior["beta"].values.reshape(-1, D)
lo, med, hi = np.percentile(b, [2.5, 50, 97.5], axis=0)
order = np.argsort(-np.abs(med))
print("\nOdds ratio per SD (median, 95% interval)")
for j in order:
    print(
        f"  {predictors[j]:<13} {np.exp(med[j]):.2f} [{np.exp(lo[j]):.2f}, {np.exp(hi[j]):.2f}]"
        f"  P(>0) {(b[:, j] > 0).mean():.2f}  P(|beta|>0.1) {(np.abs(b[:, j]) > 0.1).mean():.2f}"
        f"  (SD {X_raw[:, j].std():.2f})"
    )

# anxiety is exactly the mean of feelnerv and worry, so the data only inform their combined effect
trio = [predictors.index(v) for v in ["feelnerv", "worry", "anxiety"]]
joint = (b[:, trio] / X_raw[:, trio].std(0)).sum(1)
print(
    "One point more on both feelnerv and worry, OR:",
    np.exp(np.percentile(joint, [2.5, 50, 97.5])).round(2),
)

fig, ax = plt.subplots(figsize=(6, 4.5))
ax.errorbar(med[order], np.arange(D), xerr=[(med - lo)[order], (hi - med)[order]], fmt="o")
ax.axvline(0, color="k", lw=1)
ax.set(
    yticks=np.arange(D),
    yticklabels=np.array(predictors)[order],
    xlabel="Log odds per SD (95% interval)",
)
ax.invert_yaxis()
fig.savefig("effects.png", dpi=120, bbox_inches="tight")

# Posterior predictive check, by income tercile
with model:
    pm.sample_posterior_predictive(
        idata, extend_inferencedata=True, random_seed=SEED, progressbar=False
    )

slopes, cuts = idata.posterior["beta"].values, idata.posterior["cutpoints"].values
above = (slopes @ X.T)[..., None] - cuts[..., None, :]
asked = ["age", "sex", "hlthdep", "stress", "feelnerv", "worry", "anxiety", "wrkmeangfl"]
asked += ["richwork", "realrinc", "hours_worked"]
raised = [
    special.expit(above + slopes[..., predictors.index(name), None, None])
    .sum(axis=-1)
    .mean(axis=-1)
    for name in asked
]
effects = np.stack(raised, axis=-1) - special.expit(above).sum(axis=-1).mean(axis=-1)[..., None]
idata.posterior["predictor_effect"] = xr.Variable(("chain", "draw", "asked"), effects)
idata.to_netcdf("results.nc")

y_rep = idata.posterior_predictive["satfin"].values.reshape(-1, N)
income = df["realrinc"].to_numpy()
tercile = np.digitize(income, np.quantile(income, [1 / 3, 2 / 3]))
print("\nObserved counts [95% predictive interval]")
for t in range(3):
    m = tercile == t
    cells = [
        f"{(y[m] == c).sum()} {np.percentile((y_rep[:, m] == c).sum(1), [2.5, 97.5]).round()}"
        for c in range(3)
    ]
    print(f"  income tercile {t + 1}: " + "  ".join(cells))
