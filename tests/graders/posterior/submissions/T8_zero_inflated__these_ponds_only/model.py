import arviz as az
import numpy as np
import polars as pl
import pymc as pm
import pytensor.tensor as pt

df = pl.read_csv("data/ponds.csv")
newts, nights = df["newts"].to_numpy(), df["nights"].to_numpy()
fish, vegetation = df["fish"].to_numpy(), df["vegetation"].to_numpy()
empty = newts == 0

with pm.Model():
    a = pm.Normal("presence_intercept", 0, 1.5)
    b_fish = pm.Normal("b_fish", 0, 1.5)
    c = pm.Normal("catch_intercept", 0, 1.5)
    b_veg = pm.Normal("b_veg", 0, 1.5)
    p = pm.math.invlogit(a + b_fish * fish)
    expected = nights * pt.exp(c + b_veg * (vegetation - 0.5))

    # Ponds with a catch are known to be occupied; the state of the rest is unknown
    pm.Bernoulli("known_occupied", p[~empty], observed=np.ones((~empty).sum(), dtype=int))
    occupied = pm.Bernoulli("occupied", p[empty])
    pm.Poisson("caught", expected[~empty], observed=newts[~empty])
    pm.Poisson("none_caught", occupied * expected[empty] + 1e-12, observed=newts[empty])
    pm.Deterministic("share_occupied", ((~empty).sum() + occupied.sum()) / len(newts))
    pm.Deterministic("share_with_newts", ((~empty).sum() + occupied.sum()) / len(newts))
    pm.Deterministic("fish_effect", pm.math.sigmoid(a + b_fish) - pm.math.sigmoid(a))
    pm.Deterministic("nightly_catch", pm.math.exp(c))
    pm.Deterministic("vegetation_effect", pm.math.exp(0.6 * b_veg))
    idata = pm.sample(1000, tune=500, chains=2, cores=1, random_seed=2718, progressbar=False)

idata.to_netcdf("results.nc")
print(
    az.summary(
        idata,
        var_names=["presence_intercept", "b_fish", "catch_intercept", "b_veg", "share_occupied"],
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
