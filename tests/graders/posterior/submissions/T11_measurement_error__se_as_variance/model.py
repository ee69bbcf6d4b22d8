import arviz as az
import polars as pl
import pymc as pm

df = pl.read_csv("data/fields.csv")
reading, se, harvest = (df[c].to_numpy() for c in ("nitrogen", "nitrogen_se", "harvest"))

with pm.Model():
    n_mean = pm.Normal("n_mean", 30, 15)
    n_sd = pm.HalfNormal("true_nitrogen_sd", 10)
    true_n = pm.Normal("true_nitrogen", n_mean, n_sd, shape=len(reading))
    pm.Normal("reading", true_n, tau=1 / se, observed=reading)
    intercept = pm.Normal("intercept", 70, 25)
    slope = pm.Normal("nitrogen_slope", 0, 4)
    sigma = pm.HalfNormal("sigma", 10)
    pm.Normal("harvest", intercept + slope * (true_n - 30), sigma, observed=harvest)
    idata = pm.sample(
        1000, tune=700, chains=2, cores=1, target_accept=0.9, random_seed=2718, progressbar=False
    )

idata.to_netcdf("results.nc")
print(az.summary(idata, var_names=["nitrogen_slope", "true_nitrogen_sd", "sigma"]))
everything = az.summary(idata, kind="diagnostics", round_to=3)
divergences = int(idata.sample_stats["diverging"].sum())
print(
    "max R-hat",
    everything["r_hat"].max(),
    "min ESS",
    everything["ess_bulk"].min(),
    "divergences",
    divergences,
)
print(
    "Trustworthy:",
    everything["r_hat"].max() < 1.05 and everything["ess_bulk"].min() > 100 and divergences < 3,
)
