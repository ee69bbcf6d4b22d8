import arviz as az
import polars as pl
import pymc as pm
import pytensor.tensor as pt

df = pl.read_csv("data/fields.csv")
reading, se, harvest = (df[c].to_numpy() for c in ("nitrogen", "nitrogen_se", "harvest"))

with pm.Model():
    n_mean = pm.Normal("n_mean", 30, 15)
    n_sd = pm.HalfNormal("true_nitrogen_sd", 10)
    intercept = pm.Normal("yield_at_30", 70, 25)
    slope = pm.Normal("nitrogen_slope", 0, 4)
    resid = pm.Gamma("resid_sd", 2, 0.3)

    reliability = n_sd**2 / (n_sd**2 + se**2)
    best_guess = n_mean + reliability * (reading - n_mean)
    pm.Normal("reading", n_mean, pt.sqrt(n_sd**2 + se**2), observed=reading)
    pm.Normal(
        "harvest",
        intercept + slope * (best_guess - 30),
        pt.sqrt(resid**2 + slope**2 * reliability * se**2),
        observed=harvest,
    )
    idata = pm.sample(
        1000, tune=700, chains=2, cores=1, target_accept=0.95, random_seed=2718, progressbar=False
    )

idata.to_netcdf("results.nc")
print(az.summary(idata, var_names=["nitrogen_slope", "n_mean", "true_nitrogen_sd", "resid_sd"]))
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
