import arviz as az
import numpy as np
import polars as pl
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from scipy import stats


def fit(x, k):
    centre, scale = x.mean(), x.std()
    z = (x - centre) / scale
    start = np.quantile(z, (np.arange(k) + 0.5) / k)
    with pm.Model(coords={"component": np.arange(k)}):
        lowest = pm.Normal("lowest", -1, 1)
        gaps = pm.Gamma("gaps", 3, 3, shape=k - 1)
        loc = lowest + pt.concatenate([pt.zeros(1), pt.cumsum(gaps)])
        width = pm.LogNormal("width", np.log(0.3), 0.6, dims="component")
        share = pm.Dirichlet("share", np.full(k, 4.0), dims="component")
        pm.Deterministic("mean", centre + scale * loc, dims="component")
        pm.Deterministic("spread", scale * width, dims="component")
        pm.NormalMixture("z", w=share, mu=loc, sigma=width, observed=z)
        idata = pm.sample(
            500,
            tune=500,
            chains=2,
            cores=1,
            target_accept=0.9,
            initvals={"lowest": start[0], "gaps": np.diff(start)},
            random_seed=2718,
            progressbar=False,
        )
        pm.compute_log_likelihood(idata, progressbar=False)
    return idata


def main():
    x = pl.read_csv("data/synthetic/mixture_data.csv")["x"].to_numpy()
    fits = {k: fit(x, k) for k in (2, 3, 4)}
    elpd = {k: float(az.loo(f).elpd) for k, f in fits.items()}
    chosen = min(k for k in elpd if elpd[k] > max(elpd.values()) - 4)
    print(elpd, "chosen:", chosen)
    idata = fits[chosen]

    shares, means, sds = (idata.posterior[name].values for name in ("share", "mean", "spread"))
    points = np.array([-5, -2.5, 0, 2.5, 5])
    parts = shares[..., None] * stats.norm.pdf(points, means[..., None], sds[..., None])
    idata.posterior["density"] = xr.Variable(("chain", "draw", "at"), parts.sum(axis=2))
    outer = parts[..., [0, -1]].argmax(axis=2)
    for name, values in {"outer_mean": means, "outer_sd": sds, "outer_share": shares}.items():
        idata.posterior[name] = xr.Variable(
            ("chain", "draw", "side"), np.take_along_axis(values, outer, axis=2)
        )
    idata.to_netcdf("results.nc")
    print(az.summary(idata, var_names=["mean", "spread", "share"]))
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


if __name__ == "__main__":
    main()
