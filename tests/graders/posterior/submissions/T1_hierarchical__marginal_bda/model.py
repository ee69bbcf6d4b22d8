import arviz as az
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr

y = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
se = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])

with pm.Model(coords={"school": list("ABCDEFGH")}):
    mu = pm.Normal("mu", 0, 20)
    tau = pm.HalfNormal("tau", 10)
    # p(y | mu, tau), with the school effects integrated out
    pm.Normal("y", mu, pt.sqrt(se**2 + tau**2), observed=y, dims="school")
    # p(theta | mu, tau, y) is conjugate
    weight = tau**2 / (tau**2 + se**2)
    z = pm.Normal("z", 0, 1, dims="school")
    pm.Deterministic("theta", mu + weight * (y - mu) + pt.sqrt(weight) * se * z, dims="school")
    idata = pm.sample(
        1000, tune=700, chains=2, cores=1, target_accept=0.95, random_seed=2718, progressbar=False
    )

idata.posterior["school_effect"] = idata.posterior["theta"]
idata.posterior["overall_effect"] = idata.posterior["mu"]
idata.posterior["effect_spread"] = xr.Variable(
    ("chain", "draw"), idata.posterior["theta"].values.std(axis=-1, ddof=1)
)
idata.to_netcdf("results.nc")
print(az.summary(idata, var_names=["mu", "tau", "theta"]))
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
