"""Eight schools: hierarchical (partial pooling) model of coaching effects."""

import arviz as az
import matplotlib

matplotlib.use("Agg")
import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
import xarray as xr

SEED = 42

schools = list("ABCDEFGH")
y_obs = np.array([28, 8, -3, 7, -1, 1, 18, 12], dtype=float)
se = np.array([15, 10, 16, 11, 9, 11, 10, 18], dtype=float)

with pm.Model(coords={"school": schools}) as model:
    # Weakly informative priors, in test points
    mu = pm.Normal("mu", mu=0, sigma=20)  # overall effect
    tau = pm.HalfNormal("tau", sigma=10)  # between-school sd

    # Non-centred, since the data say little about each school
    z = pm.Normal("z", 0, 1, dims="school")
    theta = pm.Deterministic("theta", mu + tau * z, dims="school")

    pm.Normal("y", mu=theta, sigma=se, observed=y_obs, dims="school")

    prior = pm.sample_prior_predictive(draws=1000, random_seed=SEED)
    lo, hi = np.percentile(prior.prior_predictive["y"].values, [2.5, 97.5])
    print(f"Prior predictive 95% range: [{lo:.0f}, {hi:.0f}] points")

    idata = pm.sample(
        draws=2000,
        tune=1000,
        chains=4,
        target_accept=0.95,
        nuts_sampler="nutpie",
        random_seed=SEED,
        progressbar=False,
    )
idata.to_netcdf("results.nc")

# Convergence
summary = az.summary(idata, var_names=["mu", "tau", "theta"])
print(summary.to_string())
print(f"\nDivergences: {int(idata.sample_stats['diverging'].sum())}")
energy = idata.sample_stats["energy"].values
print("BFMI:", np.round((np.diff(energy, axis=1) ** 2).mean(1) / energy.var(1), 2))

# Posterior predictive check
with model:
    pm.sample_posterior_predictive(
        idata, extend_inferencedata=True, random_seed=SEED, progressbar=False
    )
idata.posterior["school_effect"] = idata.posterior["theta"]
idata.posterior["overall_effect"] = idata.posterior["mu"]
idata.posterior["effect_spread"] = xr.Variable(
    ("chain", "draw"), idata.posterior["theta"].values.std(axis=-1, ddof=1)
)
idata.to_netcdf("results.nc")

y_rep = idata.posterior_predictive["y"].values.reshape(-1, len(schools))
print("\nPosterior predictive p-values")
for name, stat in [("max", np.max), ("min", np.min), ("mean", np.mean), ("sd", np.std)]:
    print(f"  {name}: {(stat(y_rep, axis=1) >= stat(y_obs)).mean():.2f}")

# Results
post = idata.posterior
theta_draws = post["theta"].values.reshape(-1, len(schools))
q = np.percentile(theta_draws, [2.5, 50, 97.5], axis=0)
print("\nSchool   raw   mean   95% interval    P(>0)")
for j, s in enumerate(schools):
    d = theta_draws[:, j]
    print(
        f"{s:>4} {y_obs[j]:7.0f} {d.mean():6.1f}  [{q[0, j]:5.1f}, {q[2, j]:5.1f}]  {(d > 0).mean():.2f}"
    )
for v in ["mu", "tau"]:
    print(v, "2.5/50/97.5%:", np.percentile(post[v].values, [2.5, 50, 97.5]).round(1))
print(f"P(mu > 0) = {float((post['mu'] > 0).mean()):.2f}")

fig, ax = plt.subplots(figsize=(7, 4))
x = np.arange(len(schools))
ax.errorbar(x - 0.12, y_obs, 1.96 * se, fmt="o", color="grey", label="Trial estimate")
ax.errorbar(x + 0.12, q[1], [q[1] - q[0], q[2] - q[1]], fmt="o", label="Posterior")
ax.axhline(float(post["mu"].mean()), ls="--", color="k", lw=1)
ax.set(xticks=x, xticklabels=schools, xlabel="School", ylabel="Effect (points, 95% interval)")
ax.legend()
fig.savefig("effects.png", dpi=120, bbox_inches="tight")
print("\nVersions:", pm.__version__, az.__version__)
