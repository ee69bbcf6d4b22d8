import arviz as az
import numpy as np
import polars as pl
import pymc as pm
import xarray as xr
from helpers import sample
from scipy import stats

x = pl.read_csv("data/synthetic/mixture_data.csv")["x"].to_numpy()

with pm.Model() as model:
    w = pm.Dirichlet("w", 2 * np.ones(3))
    m = pm.Normal(
        "m",
        [-4, 0, 4],
        2,
        shape=3,
        transform=pm.distributions.transforms.ordered,
        initval=np.array([-5.0, 0.0, 5.0]),
    )
    s = pm.HalfNormal("s", 2, shape=3)
    pm.NormalMixture("x", w=w, mu=m, tau=1 / s, observed=x)
idata = sample(model)
post = {k: v.values for k, v in idata.posterior.data_vars.items()}
w, m, s = post["w"], post["m"], post["s"]

points = np.array([-5, -2.5, 0, 2.5, 5])
parts = w[..., None, :] * stats.norm.pdf(points[:, None], m[..., None, :], s[..., None, :])
outer = parts[..., [0, 4], :].argmax(-1)
out = {
    "density": parts.sum(-1),
    "outer_mean": np.take_along_axis(m, outer, -1),
    "outer_sd": np.take_along_axis(s, outer, -1),
    "outer_share": np.take_along_axis(w, outer, -1),
}

for name, value in out.items():
    dims = ("chain", "draw", *tuple(f"{name}_dim_{i}" for i in range(value.ndim - 2)))
    idata["posterior"][name] = xr.DataArray(value, dims=dims)
idata.to_netcdf("results.nc")
print(az.summary(idata, var_names=list(out)))
print("divergences:", int(idata.sample_stats["diverging"].sum()))
