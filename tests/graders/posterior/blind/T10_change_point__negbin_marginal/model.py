import arviz as az
import numpy as np
import polars as pl
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from helpers import sample
from scipy import stats

rng = np.random.default_rng(7)
df = pl.read_csv("data/faults.csv").sort("week")
week, y = df["week"].to_numpy(), df["faults"].to_numpy()
n = len(y)

with pm.Model() as model:
    level = pm.Normal("level", 2, 1.5)
    jump = pm.Normal("jump", 0, 1.5, initval=-1.0)
    extra = pm.HalfNormal("extra", 0.4)
    rate = pm.Deterministic("rate", pt.exp(level + jump * np.array([-0.5, 0.5])))
    lp = pm.logp(pm.NegativeBinomial.dist(mu=rate, alpha=1 / (extra**2 + 1e-4)), y[:, None])
    pm.Potential("faults", lp[:, 1].sum() + pt.logsumexp(pt.cumsum(lp[:, 0] - lp[:, 1])[:-1]))
idata = sample(model)
post = {k: v.values for k, v in idata.posterior.data_vars.items()}
rate = post["rate"]
size = 1 / (post["extra"][..., None, None] ** 2 + 1e-4)
lp = stats.nbinom.logpmf(y, size, size / (size + rate[..., None]))
score = np.cumsum(lp[..., 0, :] - lp[..., 1, :], -1)[..., :-1]
first = week[1:][(score + rng.gumbel(size=score.shape)).argmax(-1)]
out = {"first_week_after": first, "rate_before": rate[..., 0], "rate_after": rate[..., 1]}

for name, value in out.items():
    dims = ("chain", "draw", *tuple(f"{name}_dim_{i}" for i in range(value.ndim - 2)))
    idata["posterior"][name] = xr.DataArray(value, dims=dims)
idata.to_netcdf("results.nc")
print(az.summary(idata, var_names=list(out)))
print("divergences:", int(idata.sample_stats["diverging"].sum()))
