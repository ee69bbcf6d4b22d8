import arviz as az
import numpy as np
import polars as pl
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from scipy import stats

x = pl.read_csv("data/synthetic/mixture_data.csv")["x"].to_numpy()

centre, unit = x.mean(), x.std()
u = (x - centre) / unit
# The histogram shows two sharp peaks and a broad group between them.
with pm.Model():
    middle = pm.Normal("middle", 0, 0.7)
    gap = pm.Gamma("gap", 4, 4, shape=2)
    loc = pm.Deterministic("loc", pt.stack([middle - gap[0], middle, middle + gap[1]]))
    scale = pm.LogNormal("scale", np.log(0.25), 1, shape=3)
    v = pm.Beta("v", 2, [4, 2], shape=2)
    weight = pm.Deterministic(
        "weight", pt.stack([v[0], (1 - v[0]) * v[1], (1 - v[0]) * (1 - v[1])])
    )
    pm.Potential(
        "mixture",
        pt.logsumexp(
            pt.log(weight / scale) - 0.5 * ((u[:, None] - loc) / scale) ** 2, axis=1
        ).sum(),
    )
    idata = pm.sample(
        600,
        tune=500,
        chains=2,
        cores=1,
        target_accept=0.9,
        nuts_sampler="nutpie",
        random_seed=11,
        progressbar=False,
    )
post = {k: v.values for k, v in idata.posterior.data_vars.items()}
w, m, s = post["weight"], centre + unit * post["loc"], unit * post["scale"]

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
