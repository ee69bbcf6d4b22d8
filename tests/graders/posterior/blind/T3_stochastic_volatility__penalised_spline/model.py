import arviz as az
import numpy as np
import polars as pl
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from scipy import stats

df = pl.read_csv("data/sp500_returns.csv", try_parse_dates=True)
r = 100 * df["returns"].to_numpy()
n = len(r)
quarter = 10 * df["date"].dt.year().to_numpy() + df["date"].dt.quarter().to_numpy()

from scipy.interpolate import BSpline  # noqa: E402

segments = 100
knots = np.arange(-2, segments + 3) * n / segments
B = BSpline.design_matrix(np.arange(n) + 0.5, knots, 2).toarray()
m = B.shape[1]
with pm.Model():
    level = pm.Normal("level", 0, 1)
    rho = pm.Beta("rho", 8, 1.5)
    step = pm.HalfNormal("step", 0.5)
    c = pm.Flat("c", shape=m)
    pm.Potential("c_first", pm.logp(pm.Normal.dist(level, step / pt.sqrt(1 - rho**2)), c[0]))
    pm.Potential(
        "c_rest", pm.logp(pm.Normal.dist(level + rho * (c[:-1] - level), step), c[1:]).sum()
    )
    nu = pm.Deterministic("nu", 2 + pm.Gamma("nu_excess", 2, 0.1))
    mu = pm.Normal("mu", 0, 0.5)
    pm.StudentT("r", nu=nu, mu=mu, sigma=pt.exp(pt.dot(B, c)), observed=r)
    idata = pm.sample(
        1200,
        tune=500,
        chains=2,
        cores=1,
        target_accept=0.9,
        nuts_sampler="nutpie",
        random_seed=11,
        progressbar=False,
    )
post = {k: v.values for k, v in idata.posterior.data_vars.items()}
vol = np.exp(post["c"] @ B.T) * np.sqrt(post["nu"] / (post["nu"] - 2))[..., None] / 100
by_quarter = np.stack(
    [vol[..., quarter == q].mean(-1) for q in (20084, 20091, 20094, 20102, 20111)], -1
)
nu = post["nu"]
out = {
    "quarter_volatility": by_quarter,
    "tail_probability": 2 * stats.t.sf(3 * np.sqrt(nu / (nu - 2)), nu),
}

for name, value in out.items():
    dims = ("chain", "draw", *tuple(f"{name}_dim_{i}" for i in range(value.ndim - 2)))
    idata["posterior"][name] = xr.DataArray(value, dims=dims)
idata.to_netcdf("results.nc")
print(az.summary(idata, var_names=list(out)))
print("divergences:", int(idata.sample_stats["diverging"].sum()))
