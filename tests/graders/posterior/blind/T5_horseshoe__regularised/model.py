import arviz as az
import numpy as np
import polars as pl
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from scipy import special

names = [
    "age",
    "sex",
    "hlthdep",
    "stress",
    "feelnerv",
    "worry",
    "anxiety",
    "wrkmeangfl",
    "richwork",
    "realrinc",
    "hours_worked",
]
df = pl.read_csv("data/gss_2022_clean.csv")
X = df.select([c for c in df.columns if c in names]).to_numpy()
X = (X - X.mean(0)) / X.std(0, ddof=1)
y = df["satfin"].to_numpy().astype(int) - 1
n, p = X.shape

with pm.Model():
    tau = pm.HalfNormal("tau", 0.1)
    lam = pm.HalfCauchy("lam", 1, shape=p)
    z = pm.Normal("z", shape=p)
    beta = pm.Deterministic("beta", z * tau * lam / pt.sqrt(1 + (tau * lam / 0.7) ** 2))
    cut = pm.Normal(
        "cut",
        [-1, 1],
        2,
        shape=2,
        transform=pm.distributions.transforms.ordered,
        initval=np.array([-1.0, 1.0]),
    )
    pm.OrderedLogistic("satfin", eta=pt.dot(X, beta), cutpoints=cut, compute_p=False, observed=y)
    idata = pm.sample(
        800,
        tune=600,
        chains=2,
        cores=1,
        target_accept=0.99,
        nuts_sampler="nutpie",
        random_seed=11,
        progressbar=False,
    )
post = {k: v.values for k, v in idata.posterior.data_vars.items()}
beta = post["beta"]


def expected(eta):
    return 1 + special.expit(eta[..., None] - post["cut"][..., None, :]).sum(-1).mean(-1)


eta = beta @ X.T
out = {
    "predictor_effect": np.stack(
        [expected(eta + beta[..., [j]]) - expected(eta) for j in range(p)], -1
    )
}

for name, value in out.items():
    dims = ("chain", "draw", *tuple(f"{name}_dim_{i}" for i in range(value.ndim - 2)))
    idata["posterior"][name] = xr.DataArray(value, dims=dims)
idata.to_netcdf("results.nc")
print(az.summary(idata, var_names=list(out)))
print("divergences:", int(idata.sample_stats["diverging"].sum()))
