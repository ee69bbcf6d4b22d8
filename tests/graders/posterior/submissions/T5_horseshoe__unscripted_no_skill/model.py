"""Ordered logistic regression of financial satisfaction with a regularised horseshoe prior."""

import arviz as az
import numpy as np
import polars as pl
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from scipy import special

SEED = 2022
ROPE = 0.1  # log odds per SD below which an effect counts as negligible
PREDICTORS = [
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

raw = df.select(PREDICTORS).to_numpy().astype(float)
sd = raw.std(axis=0)
X = (raw - raw.mean(axis=0)) / sd
assert np.isfinite(X).all()
n, p = X.shape

# Global scale for about 3 relevant predictors (Piironen & Vehtari 2017)
p0 = 3
tau0 = p0 / (p - p0) * 2 / np.sqrt(n)

coords = {"predictor": PREDICTORS, "cut": ["1|2", "2|3"], "obs": np.arange(n)}
with pm.Model(coords=coords) as model:
    tau = pm.HalfStudentT("tau", nu=3, sigma=tau0)
    lam = pm.HalfCauchy("lam", 1, dims="predictor")
    c2 = pm.InverseGamma("c2", alpha=3, beta=3)  # slab: Student-t(6) with scale 1
    lam_tilde = lam * pt.sqrt(c2 / (c2 + tau**2 * lam**2))
    z = pm.Normal("z", 0, 1, dims="predictor")
    beta = pm.Deterministic("beta", z * tau * lam_tilde, dims="predictor")

    cutpoints = pm.Normal(
        "cutpoints",
        mu=[-1, 1],
        sigma=1.5,
        dims="cut",
        transform=pm.distributions.transforms.ordered,
    )
    pm.OrderedLogistic(
        "satfin",
        eta=pt.dot(X, beta),
        cutpoints=cutpoints,
        observed=y,
        compute_p=False,
        dims="obs",
    )

    idata = pm.sample(
        draws=2000,
        tune=1000,
        chains=4,
        cores=1,
        target_accept=0.99,
        random_seed=SEED,
        progressbar=False,
    )
    pm.sample_posterior_predictive(
        idata, extend_inferencedata=True, random_seed=SEED, progressbar=False
    )


slopes, cuts = idata.posterior["beta"].values, idata.posterior["cutpoints"].values
above = (slopes @ X.T)[..., None] - cuts[..., None, :]
asked = ["age", "sex", "hlthdep", "stress", "feelnerv", "worry", "anxiety", "wrkmeangfl"]
asked += ["richwork", "realrinc", "hours_worked"]
raised = [
    special.expit(above + slopes[..., PREDICTORS.index(name), None, None])
    .sum(axis=-1)
    .mean(axis=-1)
    for name in asked
]
effects = np.stack(raised, axis=-1) - special.expit(above).sum(axis=-1).mean(axis=-1)[..., None]
idata.posterior["predictor_effect"] = xr.Variable(("chain", "draw", "asked"), effects)
idata.to_netcdf("results.nc")

print(az.summary(idata, var_names=["beta", "tau", "cutpoints"], round_to=3).to_string())
diag = az.summary(idata, kind="diagnostics", round_to=4)
print("\nDivergences:", int(idata.sample_stats["diverging"].sum()))
print("Max R-hat:", diag["r_hat"].max())
print(f"Min ESS: bulk {diag['ess_bulk'].min():.0f}, tail {diag['ess_tail'].min():.0f}")


def report(label, d):
    lo, med, hi = np.exp(np.quantile(d, [0.025, 0.5, 0.975]))
    print(
        f"{label:22s} OR {med:.2f} [{lo:.2f}, {hi:.2f}]  P(>0) {(d > 0).mean():.2f}  "
        f"P(|beta|>{ROPE}) {(np.abs(d) > ROPE).mean():.2f}"
    )


b = idata.posterior["beta"].values.reshape(-1, p)
print("\nOdds ratio per SD, median [95% interval]")
for j in np.argsort(-np.abs(b.mean(axis=0))):
    report(f"{PREDICTORS[j]} (sd {sd[j]:.2f})", b[:, j])

# anxiety is the mean of feelnerv and worry, so only the prior separates the three
print()
trio = [PREDICTORS.index(v) for v in ("feelnerv", "worry", "anxiety")]
report("+1 on nerves and worry", (b[:, trio] / sd[trio]).sum(axis=1))
j = PREDICTORS.index("realrinc")

print("\nPosterior predictive check: observed count, replicated 95% range")
y_rep = idata.posterior_predictive["satfin"].values.reshape(-1, n)
third = np.digitize(X[:, j], np.quantile(X[:, j], [1 / 3, 2 / 3]))
for g in range(3):
    cells = []
    for k in range(3):
        lo, hi = np.quantile((y_rep[:, third == g] == k).sum(axis=1), [0.025, 0.975])
        cells.append(f"{(y[third == g] == k).sum():3d} ({lo:.0f}-{hi:.0f})")
    print(f"Income third {g + 1}:", "  ".join(cells))
