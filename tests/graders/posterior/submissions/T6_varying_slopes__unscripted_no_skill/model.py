"""Linear growth model with correlated seedling-level intercepts and slopes."""

import arviz as az
import numpy as np
import polars as pl
import pymc as pm

SEED = 60

df = pl.read_csv("data/seedlings.csv")
plants, plant_idx = np.unique(df["plant"].to_numpy(), return_inverse=True)
week = df["week"].to_numpy()  # not centred, so the intercept is height at planting
height = df["height"].to_numpy()

coords = {"plant": plants, "effect": ["height0", "growth"], "obs": np.arange(len(df))}

with pm.Model(coords=coords) as model:
    mu_height0 = pm.Normal("mean_start", 20, 10)
    mu_growth = pm.Normal("mean_growth", 0, 5)

    chol, corr, sds = pm.LKJCholeskyCov(
        "chol", n=2, eta=2, sd_dist=pm.HalfNormal.dist([10, 3]), compute_corr=True
    )
    pm.Deterministic("start_sd", sds[0])
    pm.Deterministic("growth_sd", sds[1])
    pm.Deterministic("start_growth_correlation", corr[0, 1])

    # Centred form, since each seedling is well measured
    coef = pm.MvNormal(
        "coef", mu=pm.math.stack([mu_height0, mu_growth]), chol=chol, dims=("plant", "effect")
    )

    sigma = pm.HalfNormal("sigma", 5)
    pm.Normal(
        "height",
        coef[plant_idx, 0] + coef[plant_idx, 1] * week,
        sigma,
        observed=height,
        dims="obs",
    )

    idata = pm.sample(
        draws=1000,
        tune=1000,
        chains=4,
        cores=1,
        target_accept=0.9,
        random_seed=SEED,
        progressbar=False,
    )
    pm.sample_posterior_predictive(
        idata, extend_inferencedata=True, random_seed=SEED, progressbar=False
    )

idata.to_netcdf("results.nc")

main = ["mean_start", "mean_growth", "start_sd", "growth_sd", "start_growth_correlation", "sigma"]
print("Posterior mean [95% interval]")
for name in main:
    d = idata.posterior[name].values
    lo, hi = np.quantile(d, [0.025, 0.975])
    print(f"{name:11s} {d.mean():6.2f} [{lo:.2f}, {hi:.2f}]")
print(f"P(rho < 0) = {(idata.posterior['start_growth_correlation'].values < 0).mean():.3f}")

diag = az.summary(idata, var_names=main + ["coef"], kind="diagnostics", round_to=4)
print("\nDivergences:", int(idata.sample_stats["diverging"].sum()))
print("Max R-hat:", diag["r_hat"].max())
print(f"Min ESS: bulk {diag['ess_bulk'].min():.0f}, tail {diag['ess_tail'].min():.0f}")

y_rep = idata.posterior_predictive["height"].values.reshape(-1, len(height))
lo, hi = np.quantile(y_rep, [0.025, 0.975], axis=0)
print(f"\n95% predictive interval coverage: {((height >= lo) & (height <= hi)).mean():.1%}")
resid = height - y_rep.mean(axis=0)
for w in np.unique(week):
    print(
        f"Week {w}: residual mean {resid[week == w].mean():5.2f}, sd {resid[week == w].std():.2f}"
    )
