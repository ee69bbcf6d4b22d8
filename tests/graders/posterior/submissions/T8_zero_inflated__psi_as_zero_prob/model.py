import arviz as az
import polars as pl
import pymc as pm
import pytensor.tensor as pt

df = pl.read_csv("data/ponds.csv")
newts, nights = df["newts"].to_numpy(), df["nights"].to_numpy()
fish, vegetation = df["fish"].to_numpy(), df["vegetation"].to_numpy()

with pm.Model():
    a = pm.Normal("absence_intercept", 0, 1.5)
    b = pm.Normal("absence_fish", 0, 1.5)
    c = pm.Normal("catch_intercept", 0, 1.5)
    d = pm.Normal("catch_vegetation", 0, 1.5)
    p_absent = pm.math.invlogit(a + b * fish)
    mu = nights * pt.exp(c + d * (vegetation - 0.5))
    pm.ZeroInflatedPoisson("newts", psi=p_absent, mu=mu, observed=newts)
    pm.Deterministic("fish_effect_on_presence", -b)
    pm.Deterministic("share_with_newts", (1 - p_absent).mean())
    pm.Deterministic("fish_effect", pm.math.sigmoid(a) - pm.math.sigmoid(a + b))
    pm.Deterministic("nightly_catch", pm.math.exp(c))
    pm.Deterministic("vegetation_effect", pm.math.exp(0.6 * d))
    idata = pm.sample(
        1000, tune=700, chains=2, cores=1, target_accept=0.9, random_seed=2718, progressbar=False
    )

idata.to_netcdf("results.nc")
print(
    az.summary(idata, var_names=["fish_effect_on_presence", "catch_vegetation", "share_with_newts"])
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
