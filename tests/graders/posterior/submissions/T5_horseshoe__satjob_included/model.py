import arviz as az
import polars as pl
import pymc as pm
import xarray as xr

df = pl.read_csv("data/gss_2022_clean.csv")
x = df.select(pl.exclude("satfin")).to_numpy()
x = (x - x.mean(axis=0)) / x.std(axis=0)
y = df["satfin"].to_numpy().astype(int) - 1
with pm.Model():
    tau = pm.HalfNormal("tau", 0.05)
    lam = pm.HalfStudentT("lam", nu=3, sigma=1, shape=x.shape[1])
    z = pm.Normal("z", shape=x.shape[1])
    beta = pm.Deterministic("beta", z * tau * lam / pm.math.sqrt(1 + (tau * lam / 0.5) ** 2))
    level = pm.Normal("level", 1, 1)
    noise = pm.HalfNormal("noise", 1)
    pm.Normal("y", level + x @ beta, noise, observed=y)
    idata = pm.sample(500, chains=4, target_accept=0.99, random_seed=1)
columns = df.select(pl.exclude("satfin")).columns
asked = "age sex hlthdep stress feelnerv worry anxiety wrkmeangfl richwork realrinc hours_worked"
effects = idata.posterior["beta"].values[..., [*map(columns.index, asked.split())]]
idata.posterior["predictor_effect"] = xr.Variable(("chain", "draw", "asked"), effects)
idata.to_netcdf("results.nc")
print(az.summary(idata))
