"""Weibull accelerated failure time model for right-censored pump lifetimes."""

import arviz as az
import numpy as np
import polars as pl
import pymc as pm

SEED = 400

df = pl.read_csv("data/pumps.csv")
t = df["months"].to_numpy()
failed = df["failed"].to_numpy().astype(bool)
seal = df["new_seal"].to_numpy()
load_c = df["load"].to_numpy() - 0.5

with pm.Model(coords={"pump": np.arange(len(t))}) as model:
    intercept = pm.Normal("intercept", np.log(24), 1)  # standard seal, load 0.5
    b_seal = pm.Normal("b_seal", 0, 1)
    b_load = pm.Normal("b_load", 0, 1.5)
    shape = pm.LogNormal("shape", 0, 0.5)  # above 1, risk rises with age

    scale = pm.math.exp(intercept + b_seal * seal + b_load * load_c)

    # Pumps still running are censored at their own follow-up time
    pm.Censored(
        "months",
        pm.Weibull.dist(alpha=shape, beta=scale),
        lower=None,
        upper=np.where(failed, np.inf, t),
        observed=t,
        dims="pump",
    )

    median_factor = np.log(2) ** (1 / shape)
    pm.Deterministic("median_lifetime", pm.math.exp(intercept + b_seal) * median_factor)
    pm.Deterministic("median_standard_load_05", pm.math.exp(intercept) * median_factor)
    pm.Deterministic("seal_effect", pm.math.exp(b_seal))
    pm.Deterministic("load_effect", pm.math.exp(0.4 * b_load))
    first_year = (12 / pm.math.exp(intercept + b_seal)) ** shape
    pm.Deterministic(
        "ageing", (1 - pm.math.exp(first_year * (1 - 2**shape))) / (1 - pm.math.exp(-first_year))
    )

    idata = pm.sample(draws=1000, tune=1000, chains=4, cores=1, random_seed=SEED, progressbar=False)

idata.to_netcdf("results.nc")
d = {v: idata.posterior[v].values.ravel() for v in idata.posterior.data_vars}

summary = az.summary(idata, round_to=3)
print(summary.to_string())
print("\nDivergences:", int(idata.sample_stats["diverging"].sum()))
print("Max R-hat:", summary["r_hat"].max())
print(f"Min ESS: bulk {summary['ess_bulk'].min():.0f}, tail {summary['ess_tail'].min():.0f}")

print("\nPosterior median [95% interval]")
for label, v in {
    "Lifetime ratio, new seal": np.exp(d["b_seal"]),
    "Lifetime ratio, +0.1 load": np.exp(0.1 * d["b_load"]),
    "Weibull shape": d["shape"],
    "Median life, new seal, load 0.5": d["median_lifetime"],
    "Median life, standard, load 0.5": d["median_standard_load_05"],
}.items():
    lo, med, hi = np.quantile(v, [0.025, 0.5, 0.975])
    print(f"{label:32s} {med:.2f} [{lo:.2f}, {hi:.2f}]")
print(f"P(risk rises with age) = {(d['shape'] > 1).mean():.3f}")

# Compare fitted survival with the Kaplan-Meier estimate
print("\nSurvival: Kaplan-Meier vs model [95% interval]")
scales = np.exp(
    d["intercept"][:, None] + np.outer(d["b_seal"], seal) + np.outer(d["b_load"], load_c)
)
for g, name in enumerate(["standard", "new"]):
    tg, fg = t[seal == g], failed[seal == g]
    for month in (6, 12, 18, 24, 30):
        km = np.prod(
            [
                1 - (fg & (tg == u)).sum() / (tg >= u).sum()
                for u in np.unique(tg[fg & (tg <= month)])
            ]
        )
        s = np.exp(-((month / scales[:, seal == g]) ** d["shape"][:, None])).mean(axis=1)
        lo, med, hi = np.quantile(s, [0.025, 0.5, 0.975])
        print(f"{name:8s} {month:2d} months: {km:.2f} vs {med:.2f} [{lo:.2f}, {hi:.2f}]")
