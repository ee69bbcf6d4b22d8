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

import pytensor  # noqa: E402

shock = np.r_[r[:30].var(), (r[:-1] - r.mean()) ** 2]
start = r[:30].var()
with pm.Model():
    omega = pm.HalfNormal("omega", 0.2)
    alpha = pm.Beta("alpha", 2, 10)
    beta = pm.Beta("beta", 10, 2)
    nu = pm.Deterministic("nu", 2 + pm.Gamma("nu_excess", 2, 0.1))
    mu = pm.Normal("mu", 0, 0.5)
    var = pytensor.scan(
        lambda e, v, o, a, b: o + a * e + b * v,
        sequences=[pt.as_tensor(shock)],
        outputs_info=[pt.as_tensor(np.float64(start))],
        non_sequences=[omega, alpha, beta],
        return_updates=False,
    )
    sd = pm.Deterministic("sd", pt.sqrt(var))
    pm.StudentT("r", nu=nu, mu=mu, sigma=sd * pt.sqrt((nu - 2) / nu), observed=r)
    idata = pm.sample(
        700,
        tune=500,
        chains=2,
        cores=1,
        target_accept=0.95,
        nuts_sampler="nutpie",
        random_seed=11,
        progressbar=False,
    )
post = {k: v.values for k, v in idata.posterior.data_vars.items()}
vol = post["sd"] / 100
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
