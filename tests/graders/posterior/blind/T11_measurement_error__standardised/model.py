import arviz as az
import polars as pl
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from helpers import sample

df = pl.read_csv("data/fields.csv")
x, se, y = (df[c].to_numpy() for c in ("nitrogen", "nitrogen_se", "harvest"))
n = len(y)

sx, sy = x.std(), y.std()
xs, ys, ses = (x - x.mean()) / sx, (y - y.mean()) / sy, se / sy
with pm.Model() as model:
    m = pm.Normal("m", 0, 1)
    s = pm.HalfNormal("s", 1.5)
    a = pm.Normal("a", 0, 1)
    b = pm.Normal("b", 0, 2)
    noise = pm.HalfNormal("noise", 1)
    k = s**2 / (s**2 + ses**2)
    pm.Normal("nitrogen", m, pt.sqrt(s**2 + ses**2), observed=xs)
    pm.Normal(
        "harvest", a + b * (m + k * (xs - m)), pt.sqrt(noise**2 + b**2 * k * ses**2), observed=ys
    )
idata = sample(model)
post = {k: v.values for k, v in idata.posterior.data_vars.items()}
slope, spread = post["b"] * sy / sx, post["s"] * sx
out = {"nitrogen_slope": slope, "true_nitrogen_sd": spread}

for name, value in out.items():
    dims = ("chain", "draw", *tuple(f"{name}_dim_{i}" for i in range(value.ndim - 2)))
    idata["posterior"][name] = xr.DataArray(value, dims=dims)
idata.to_netcdf("results.nc")
print(az.summary(idata, var_names=list(out)))
print("divergences:", int(idata.sample_stats["diverging"].sum()))
