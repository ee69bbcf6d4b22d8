import arviz as az
import numpy as np
import polars as pl
import pymc as pm
import xarray as xr

table = pl.read_csv("data/transect.csv").gather_every(3)
position, temperature = table["position"].to_numpy(), table["temperature"].to_numpy()
grid = np.linspace(0, 100, 201)

with pm.Model(coords={"reading": np.arange(len(table)), "km": grid}):
    level = pm.Normal("level", 12, 5)
    amplitude = pm.LogNormal("amplitude", np.log(2), 0.5)
    length_scale = pm.LogNormal("length_scale", np.log(8), 0.5)
    kernel = amplitude**2 * pm.gp.cov.Matern52(1, ls=length_scale)
    process = pm.gp.HSGP(m=[50], c=1.4, cov_func=kernel)
    basis, weight_sd = process.prior_linearized(np.concatenate([position, grid])[:, None])
    at_readings, at_grid = np.split(basis.eval(), [len(position)])
    # Centred, because 3,000 readings pin down most of the basis weights.
    weights = pm.Normal("weights", 0, weight_sd, shape=at_grid.shape[1])
    pm.Deterministic("curve", level + at_grid @ weights, dims="km")
    noise = pm.HalfNormal("noise_sd", 2)
    pm.Normal(
        "temperature", level + at_readings @ weights, noise, observed=temperature, dims="reading"
    )

    # The weights are strongly correlated, which a diagonal mass matrix cannot undo.
    nuts = {"adaptation": "low_rank"}
    idata = pm.sample(500, chains=2, nuts_sampler="nutpie", nuts=nuts, random_seed=7)

curves = idata.posterior["curve"].values
asked = np.searchsorted(grid, [5, 20, 35, 60, 90])
idata.posterior["true_temperature"] = xr.Variable(("chain", "draw", "place"), curves[..., asked])
gaps = [((curves[..., lag:] - curves[..., :-lag]) ** 2).mean(axis=-1) for lag in range(1, 80)]
excess = np.stack([0 * gaps[0], *gaps], axis=-1) - curves.var(axis=-1, keepdims=True)
first = (excess >= 0).argmax(axis=-1, keepdims=True)
under, over = (np.take_along_axis(excess, lag, axis=-1) for lag in (first - 1, first))
distance_km = 0.5 * (first - over / (over - under))[..., 0]
idata.posterior["alike_distance"] = xr.Variable(("chain", "draw"), distance_km)
idata.to_netcdf("results.nc")

print(az.summary(idata, var_names=["amplitude", "length_scale", "noise_sd"]))
print("Divergences:", int(idata.sample_stats["diverging"].sum()))
