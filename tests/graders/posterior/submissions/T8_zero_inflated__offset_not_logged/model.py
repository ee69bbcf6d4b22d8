import arviz as az
import polars as pl
import pymc as pm
import pytensor.tensor as pt

df = pl.read_csv("data/ponds.csv")
newts, nights = df["newts"].to_numpy(), df["nights"].to_numpy()
fish, vegetation = df["fish"].to_numpy(), df["vegetation"].to_numpy()

with pm.Model():
    a = pm.Normal("presence_intercept", 0, 1.5)
    b = pm.Normal("b_fish", 0, 1.5)
    c = pm.Normal("catch_intercept", 0, 2.5)
    d = pm.Normal("b_veg", 0, 1.5)
    psi = pm.math.invlogit(a + b * fish)
    offset = nights.astype(float)  # trapping effort
    pm.ZeroInflatedPoisson(
        "newts", psi=psi, mu=pt.exp(c + d * (vegetation - 0.5) + offset), observed=newts
    )
    pm.Deterministic("share_with_newts", psi.mean())
    pm.Deterministic("fish_effect", pm.math.sigmoid(a + b) - pm.math.sigmoid(a))
    pm.Deterministic("nightly_catch", pm.math.exp(c + 1))
    pm.Deterministic("vegetation_effect", pm.math.exp(0.6 * d))
    idata = pm.sample(
        1000, tune=700, chains=2, cores=1, target_accept=0.9, random_seed=2718, progressbar=False
    )

idata.to_netcdf("results.nc")
print(az.summary(idata, var_names=["b_fish", "b_veg", "share_with_newts"]))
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
