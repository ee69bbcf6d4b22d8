import arviz as az
import numpy as np
import polars as pl
import pymc as pm

table = pl.read_csv("data/ponds.csv")
fish, nights = table["fish"].to_numpy(), table["nights"].to_numpy()
vegetation = table["vegetation"].to_numpy() - 0.5

with pm.Model(coords={"pond": np.arange(len(table))}):
    log_rate = pm.Normal("log_rate", 0, 1.5)
    vegetation_slope = pm.Normal("vegetation_slope", 0, 1.5)
    fish_slope = pm.Normal("fish_slope", 0, 1.5)
    log_odds = pm.Normal("log_odds", 0, 1.5)

    present = pm.math.sigmoid(log_odds + fish_slope * fish)
    pm.Deterministic("share_with_newts", present.mean())
    catch = nights * pm.math.exp(log_rate + vegetation_slope * vegetation)
    newts = table["newts"].to_numpy()
    pm.HurdlePoisson("newts", psi=present, mu=catch, observed=newts, dims="pond")
    pm.Deterministic(
        "fish_effect", pm.math.sigmoid(log_odds + fish_slope) - pm.math.sigmoid(log_odds)
    )
    pm.Deterministic("nightly_catch", pm.math.exp(log_rate))
    pm.Deterministic("vegetation_effect", pm.math.exp(0.6 * vegetation_slope))

    idata = pm.sample(1000, chains=2, nuts_sampler="nutpie", random_seed=8)
idata.to_netcdf("results.nc")

print(az.summary(idata, var_names=["fish_slope", "vegetation_slope", "share_with_newts"]))
print("Divergences:", int(idata.sample_stats["diverging"].sum()))
