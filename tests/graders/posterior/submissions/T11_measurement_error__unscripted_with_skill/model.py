"""Errors-in-variables regression of wheat yield on true soil nitrogen.

    true_n  ~ Normal(mu_n, sd_n)
    reading ~ Normal(true_n, se)
    harvest ~ Normal(intercept + slope * (true_n - N_REF), sigma)

true_n is integrated out exactly, because sampling it directly gave a low BFMI.
"""

import arviz as az
import matplotlib

matplotlib.use("Agg")
import matplotlib.pyplot as plt
import numpy as np
import polars as pl
import pymc as pm

SEED = 42

df = pl.read_csv("data/fields.csv")
harvest, reading, se = (df[c].to_numpy() for c in ["harvest", "nitrogen", "nitrogen_se"])
N_REF = 30.0  # mg/kg; the intercept is the yield at this level

with pm.Model(coords={"field": np.arange(len(df))}) as model:
    mu_n = pm.Normal("mu_n", 30, 10)
    sd_n = pm.HalfNormal("true_nitrogen_sd", 10)
    nitrogen = pm.Normal(
        "nitrogen", mu_n, pm.math.sqrt(sd_n**2 + se**2), observed=reading, dims="field"
    )

    # True nitrogen given the reading
    reliability = sd_n**2 / (sd_n**2 + se**2)
    n_mean = mu_n + reliability * (nitrogen - mu_n)
    n_var = reliability * se**2

    intercept = pm.Normal("intercept", 70, 20)
    slope = pm.Normal("nitrogen_slope", 0, 3)  # quintals/ha per mg/kg of true nitrogen
    sigma = pm.HalfNormal("sigma", 10)
    pm.Normal(
        "harvest",
        intercept + slope * (n_mean - N_REF),
        pm.math.sqrt(sigma**2 + slope**2 * n_var),
        observed=harvest,
        dims="field",
    )

    prior = pm.sample_prior_predictive(draws=300, random_seed=SEED)
    print(
        "Prior predictive yield 5/50/95%:",
        np.percentile(prior.prior_predictive["harvest"].values, [5, 50, 95]).round(),
    )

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

# Convergence and estimates
print(
    az.summary(
        idata,
        var_names=["nitrogen_slope", "intercept", "sigma", "mu_n", "true_nitrogen_sd"],
        ci_prob=0.95,
        round_to=3,
    ).to_string()
)
print(f"\nDivergences: {int(idata.sample_stats['diverging'].sum())}")
energy = idata.sample_stats["energy"].values
print("BFMI:", np.round((np.diff(energy, axis=1) ** 2).mean(1) / energy.var(1), 2))
naive = np.polyfit(reading, harvest, 1)
print(f"Slope if the kit's error is ignored: {naive[0]:.2f}")

# Posterior predictive check
with model:
    pm.sample_posterior_predictive(
        idata, extend_inferencedata=True, random_seed=SEED, progressbar=False
    )
idata.to_netcdf("results.nc")

h_rep, n_rep = (
    idata.posterior_predictive[v].values.reshape(-1, len(df))[::10] for v in ["harvest", "nitrogen"]
)
print("\nObserved [95% predictive interval]")
for name, f in {
    "sd of yield": lambda h, n: h.std(),
    "lowest yield": lambda h, n: h.min(),
    "highest yield": lambda h, n: h.max(),
    "sd of readings": lambda h, n: n.std(),
    "correlation": lambda h, n: np.corrcoef(h, n)[0, 1],
}.items():
    print(
        f"  {name}: {f(harvest, reading):.2f} {np.percentile([f(h, n) for h, n in zip(h_rep, n_rep)], [2.5, 97.5]).round(2)}"
    )

post = idata.posterior
grid = np.linspace(reading.min(), reading.max(), 50)
lines = post["intercept"].values.reshape(-1, 1) + post["nitrogen_slope"].values.reshape(-1, 1) * (
    grid - N_REF
)
fig, ax = plt.subplots(figsize=(7, 5))
ax.errorbar(reading, harvest, xerr=se, fmt=".", color="grey", alpha=0.4, lw=0.5)
ax.fill_between(grid, *np.percentile(lines, [2.5, 97.5], axis=0), alpha=0.3)
ax.plot(grid, lines.mean(0), label="On true nitrogen")
ax.plot(grid, np.polyval(naive, grid), "--", label="Ignoring the kit's error")
ax.set(xlabel="Nitrogen (mg/kg)", ylabel="Yield (quintals/ha)")
ax.legend()
fig.savefig("fit.png", dpi=120, bbox_inches="tight")
