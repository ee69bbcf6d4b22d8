"""Eight schools: hierarchical normal model with known standard errors."""

import arviz as az
import numpy as np
import pymc as pm
import xarray as xr

SEED = 8

schools = list("ABCDEFGH")
y = np.array([28, 8, -3, 7, -1, 1, 18, 12], dtype=float)
se = np.array([15, 10, 16, 11, 9, 11, 10, 18], dtype=float)

with pm.Model(coords={"school": schools}) as model:
    # Weakly informative priors, in test points
    mu = pm.Normal("mu", 0, 20)
    tau = pm.HalfNormal("tau", 10)

    # Non-centred parameterisation avoids the funnel at small tau
    z = pm.Normal("z", 0, 1, dims="school")
    theta = pm.Deterministic("theta", mu + tau * z, dims="school")

    pm.Normal("y", theta, se, observed=y, dims="school")

    idata = pm.sample(
        draws=2000,
        tune=1000,
        chains=4,
        cores=1,
        target_accept=0.95,
        random_seed=SEED,
        progressbar=False,
    )
    pm.sample_posterior_predictive(
        idata, extend_inferencedata=True, random_seed=SEED, progressbar=False
    )

idata.posterior["school_effect"] = idata.posterior["theta"]
idata.posterior["overall_effect"] = idata.posterior["mu"]
idata.posterior["effect_spread"] = xr.Variable(
    ("chain", "draw"), idata.posterior["theta"].values.std(axis=-1, ddof=1)
)
idata.to_netcdf("results.nc")

post = idata.posterior
print(f"PyMC {pm.__version__}, ArviZ {az.__version__}\n")
print(az.summary(idata, var_names=["mu", "tau", "theta"], round_to=2))


def report(label, draws):
    draws = np.ravel(draws)
    lo, med, hi = np.quantile(draws, [0.025, 0.5, 0.975])
    print(
        f"{label:9s} mean {draws.mean():5.1f}  median {med:5.1f}  "
        f"95% interval [{lo:5.1f}, {hi:5.1f}]  P(>0) {(draws > 0).mean():.2f}"
    )


print("\nPosterior estimates")
report("mu", post["mu"].values)
report("tau", post["tau"].values)
for s in schools:
    report(f"School {s}", post["theta"].sel(school=s).values)

diag = az.summary(idata, round_to=4)
energy = idata.sample_stats["energy"].values
bfmi = np.mean(np.diff(energy, axis=1) ** 2, axis=1) / energy.var(axis=1)
print("\nDiagnostics")
print("Divergences: ", int(idata.sample_stats["diverging"].sum()))
print("Max R-hat:   ", diag["r_hat"].max())
print("Min bulk ESS:", round(diag["ess_bulk"].min()))
print("Min tail ESS:", round(diag["ess_tail"].min()))
print("BFMI:        ", bfmi.round(2))

y_rep = idata.posterior_predictive["y"].values.reshape(-1, len(y))
print("\nPosterior predictive p-values")
for name, stat in [("max", np.max), ("min", np.min), ("sd", np.std)]:
    print(f"{name}: {(stat(y_rep, axis=1) >= stat(y)).mean():.2f}")
