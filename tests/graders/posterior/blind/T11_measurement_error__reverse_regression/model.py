import arviz as az
import polars as pl
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from helpers import sample

df = pl.read_csv("data/fields.csv")
x, se, y = (df[c].to_numpy() for c in ("nitrogen", "nitrogen_se", "harvest"))
n = len(y)

u, v, e = (x - x.mean()) / x.std(), (y - y.mean()) / y.std(), se / x.std()
with pm.Model() as model:
    mean = pm.Normal("mean", 0, 1, shape=2)
    sd = pm.HalfNormal("sd", 1.5, shape=2)
    rho = pm.Uniform("rho", -1, 1)
    pm.Normal("harvest", mean[1], sd[1], observed=v)
    pm.Normal(
        "nitrogen",
        mean[0] + rho * sd[0] / sd[1] * (v - mean[1]),
        pt.sqrt(sd[0] ** 2 * (1 - rho**2) + e**2),
        observed=u,
    )
idata = sample(model)
post = {k: v.values for k, v in idata.posterior.data_vars.items()}
spread = post["sd"][..., 0] * x.std()
slope = post["rho"] * post["sd"][..., 1] * y.std() / spread
out = {"nitrogen_slope": slope, "true_nitrogen_sd": spread}

for name, value in out.items():
    dims = ("chain", "draw", *tuple(f"{name}_dim_{i}" for i in range(value.ndim - 2)))
    idata["posterior"][name] = xr.DataArray(value, dims=dims)
idata.to_netcdf("results.nc")
print(az.summary(idata, var_names=list(out)))
print("divergences:", int(idata.sample_stats["diverging"].sum()))
