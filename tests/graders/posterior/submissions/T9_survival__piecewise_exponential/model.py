import arviz as az
import numpy as np
import polars as pl
import pymc as pm
import pytensor.tensor as pt

df = pl.read_csv("data/pumps.csv")
months, failed = df["months"].to_numpy(), df["failed"].to_numpy()
seal, load = df["new_seal"].to_numpy(), df["load"].to_numpy()

edges = np.array([0, 4, 8, 12, 16, 20, 24, 28, 200.0])
widths = np.diff(edges)
exposure = np.clip(months[:, None] - edges[:-1], 0, widths)
pump, interval = np.nonzero(exposure > 0)
event = (failed[pump] * (months[pump] <= edges[interval + 1])).astype(int)

with pm.Model(coords={"interval": edges[:-1]}):
    log_h0 = pm.Normal("log_h0", -4, 3, dims="interval")
    pm.Potential("smoothness", pm.logp(pm.Normal.dist(0, 0.7), pt.diff(log_h0)).sum())
    b_seal = pm.Normal("log_hr_seal", 0, 1.5)
    b_load = pm.Normal("log_hr_load", 0, 2.5)
    hazard = pt.exp(log_h0[interval] + b_seal * seal[pump] + b_load * (load[pump] - 0.5))
    pm.Poisson("event", exposure[pump, interval] * hazard, observed=event)

    h = pt.exp(log_h0 + b_seal)  # new seal, load 0.5
    used = pt.cumsum(h * widths) - h * widths
    pm.Deterministic("median_lifetime", pt.clip((np.log(2) - used) / h, 0, widths).sum())
    pm.Deterministic("late_to_early_hazard", pt.exp(log_h0[-3:].mean() - log_h0[:3].mean()))

    def median(shift):
        rate = pt.exp(log_h0 + shift)
        return pt.clip(
            (np.log(2) - (pt.cumsum(rate * widths) - rate * widths)) / rate, 0, widths
        ).sum()

    pm.Deterministic("seal_effect", median(b_seal) / median(0))
    pm.Deterministic("load_effect", median(0.3 * b_load) / median(-0.1 * b_load))
    pm.Deterministic("ageing", (1 - pt.exp(-4 * h[3:6].sum())) / (1 - pt.exp(-4 * h[:3].sum())))
    idata = pm.sample(
        1000, tune=700, chains=2, cores=1, target_accept=0.9, random_seed=2718, progressbar=False
    )

idata.to_netcdf("results.nc")
print(
    az.summary(
        idata, var_names=["log_hr_seal", "log_hr_load", "median_lifetime", "late_to_early_hazard"]
    )
)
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
