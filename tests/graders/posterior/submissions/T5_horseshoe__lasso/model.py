import arviz as az
import polars as pl
import pymc as pm
import xarray as xr

df = pl.read_csv("data/gss_2022_clean.csv")
x = df.select(pl.exclude("satfin", "satjob")).to_numpy()
x = (x - x.mean(axis=0)) / x.std(axis=0)
y = df["satfin"].to_numpy().astype(int) - 1
with pm.Model():
    scale = pm.Gamma("scale", 2, 20)
    beta = pm.Deterministic("beta", scale * pm.Laplace("raw", 0, 1, shape=11))
    pm.Normal("y", pm.Normal("level", 1, 1) + x @ beta, pm.HalfNormal("noise", 1), observed=y)
    idata = pm.sample(500, chains=4, target_accept=0.95, random_seed=1)
columns = df.select(pl.exclude("satfin", "satjob")).columns
asked = "age sex hlthdep stress feelnerv worry anxiety wrkmeangfl richwork realrinc hours_worked"
effects = idata.posterior["beta"].values[..., [*map(columns.index, asked.split())]]
idata.posterior["predictor_effect"] = xr.Variable(("chain", "draw", "asked"), effects)
idata.to_netcdf("results.nc")
print(az.summary(idata))
