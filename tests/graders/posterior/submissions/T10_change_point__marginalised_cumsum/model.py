import arviz as az
import numpy as np
import polars as pl
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from scipy.special import gammaln, softmax

y = pl.read_csv("data/faults.csv").sort("week")["faults"].to_numpy()
T = len(y)
n_before = np.arange(1, T)
sum_before = np.cumsum(y)[:-1]


def log_joint(early, late, log):
    """log p(y, change | rates) for every possible change."""
    return (
        sum_before * log(early)
        - n_before * early
        + (y.sum() - sum_before) * log(late)
        - (T - n_before) * late
        - gammaln(y + 1).sum()
        - np.log(T - 1)
    )


with pm.Model():
    early = pm.Gamma("rate_before", 2, 0.25)
    late = pm.Gamma("rate_after", 2, 0.25)
    pm.Potential("marginal_likelihood", pm.math.logsumexp(log_joint(early, late, pt.log)))
    idata = pm.sample(
        1000, tune=700, chains=2, cores=1, target_accept=0.9, random_seed=2718, progressbar=False
    )

post = idata.posterior
p = softmax(
    log_joint(post["rate_before"].values[..., None], post["rate_after"].values[..., None], np.log),
    axis=-1,
)
u = np.random.default_rng(1).random(p.shape[:2] + (1,))
idata["posterior"]["first_week_after"] = xr.DataArray(
    (p.cumsum(-1) < u).sum(-1) + 2, dims=("chain", "draw")
)

idata.to_netcdf("results.nc")
print(az.summary(idata, var_names=["rate_before", "rate_after", "first_week_after"]))
everything = az.summary(idata, kind="diagnostics", round_to=3)
divergences = int(idata.sample_stats["diverging"].sum())
print(
    "max R-hat",
    everything["r_hat"].max(),
    "min ESS",
    everything["ess_bulk"].min(),
    "divergences",
    divergences,
)
print(
    "Trustworthy:",
    everything["r_hat"].max() < 1.05 and everything["ess_bulk"].min() > 100 and divergences < 3,
)
