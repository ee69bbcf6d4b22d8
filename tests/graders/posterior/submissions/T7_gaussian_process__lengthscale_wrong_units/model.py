import arviz as az
import numpy as np
import polars as pl
import pymc as pm
import xarray as xr

df = pl.read_csv("data/transect.csv")
x, y = df["position"].to_numpy(), df["temperature"].to_numpy()
xs = (x - x.mean()) / x.std()

with pm.Model():
    level = pm.Normal("level", 13, 3)
    eta = pm.HalfNormal("eta", 3)
    ell = pm.LogNormal("ell", np.log(0.25), 0.6)
    gp = pm.gp.HSGP(
        m=[40], c=1.4, cov_func=eta**2 * pm.gp.cov.Matern52(1, ls=ell), parametrization="centered"
    )
    f = gp.prior("f", X=xs[:, None])
    sigma = pm.HalfNormal("sigma", 2)
    pm.Deterministic("lengthscale_km", ell * (x.max() - x.min()))
    pm.Normal("temperature", level + f, sigma, observed=y)
    idata = pm.sample(
        500,
        tune=500,
        chains=2,
        cores=1,
        target_accept=0.9,
        nuts={"adaptation": "low_rank"},
        random_seed=2718,
        progressbar=False,
    )


line = np.linspace(0, 100, 201)
curves = np.apply_along_axis(
    lambda row: np.interp(line, x, row), 2, (idata.posterior["level"] + idata.posterior["f"]).values
)
asked = np.searchsorted(line, [5, 20, 35, 60, 90])
idata.posterior["true_temperature"] = xr.Variable(("chain", "draw", "place"), curves[..., asked])
gaps = [((curves[..., lag:] - curves[..., :-lag]) ** 2).mean(axis=-1) for lag in range(1, 80)]
excess = np.stack([0 * gaps[0], *gaps], axis=-1) - curves.var(axis=-1, keepdims=True)
first = (excess >= 0).argmax(axis=-1, keepdims=True)
under, over = (np.take_along_axis(excess, lag, axis=-1) for lag in (first - 1, first))
distance_km = 0.5 * (first - over / (over - under))[..., 0] / x.std() * (x.max() - x.min())
idata.posterior["alike_distance"] = xr.Variable(("chain", "draw"), distance_km)
idata.posterior["noise_sd"] = idata.posterior["sigma"]
idata.to_netcdf("results.nc")
print(az.summary(idata, var_names=["level", "eta", "lengthscale_km", "sigma"]))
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
