"""Errors-in-variables regression of wheat yield on true soil nitrogen.

    true_i     ~ Normal(mu_n, sd_n)
    nitrogen_i ~ Normal(true_i, se_i)
    harvest_i  ~ Normal(intercept + slope * (true_i - 30), sigma)

Everything is Gaussian, so the true values are integrated out exactly.
"""

import arviz as az
import numpy as np
import polars as pl
import pymc as pm

SEED = 300
N_REF = 30.0  # mg/kg

df = pl.read_csv("data/fields.csv")
x = df["nitrogen"].to_numpy()
se = df["nitrogen_se"].to_numpy()
y = df["harvest"].to_numpy()

with pm.Model(coords={"field": np.arange(len(y))}) as model:
    mu_n = pm.Normal("mu_n", 30, 15)
    sd_n = pm.HalfNormal("true_nitrogen_sd", 10)
    intercept = pm.Normal("intercept", 70, 25)  # yield at N_REF
    slope = pm.Normal("nitrogen_slope", 0, 3)  # quintals/ha per mg/kg of true nitrogen
    sigma = pm.HalfNormal("sigma", 10)

    pm.Normal("nitrogen", mu_n, pm.math.sqrt(sd_n**2 + se**2), observed=x, dims="field")

    # True nitrogen given the reading
    reliability = sd_n**2 / (sd_n**2 + se**2)
    true_mean = mu_n + reliability * (x - mu_n)
    true_var = reliability * se**2

    pm.Normal(
        "harvest",
        intercept + slope * (true_mean - N_REF),
        pm.math.sqrt(sigma**2 + slope**2 * true_var),
        observed=y,
        dims="field",
    )

    idata = pm.sample(
        draws=1500,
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

idata.to_netcdf("results.nc")

summary = az.summary(idata, round_to=3)
print(summary.to_string())
print("\nDivergences:", int(idata.sample_stats["diverging"].sum()))
print("Max R-hat:", summary["r_hat"].max())
print(f"Min ESS: bulk {summary['ess_bulk'].min():.0f}, tail {summary['ess_tail'].min():.0f}")

b = idata.posterior["nitrogen_slope"].values
lo, hi = np.quantile(b, [0.025, 0.975])
print(f"\nSlope: {b.mean():.2f} q/ha per mg/kg, 95% interval [{lo:.2f}, {hi:.2f}]")
print(f"Naive slope on the raw readings: {np.polyfit(x, y, 1)[0]:.2f}")

y_rep = idata.posterior_predictive["harvest"].values.reshape(-1, len(y))
lo, hi = np.quantile(y_rep, [0.025, 0.975], axis=0)
print(f"\n95% predictive interval coverage: {((y >= lo) & (y <= hi)).mean():.1%}")
resid = (y - y_rep.mean(axis=0)) / y_rep.std(axis=0)
print(
    "Mean standardised residual by fifth of the reading:",
    np.round([r.mean() for r in np.array_split(resid[np.argsort(x)], 5)], 2),
)
