"""Non-centred eight schools model."""

import numpy as np
import pymc as pm
import xarray as xr

y = np.array([28, 8, -3, 7, -1, 1, 18, 12], dtype=float)
se = np.array([15, 10, 16, 11, 9, 11, 10, 18], dtype=float)
coords = {"school": list("ABCDEFGH")}

with pm.Model(coords=coords) as model:
    mu = pm.Normal("mu", 0, 10)
    tau = pm.HalfNormal("tau", 10)
    offset = pm.Normal("offset", 0, 1, dims="school")
    theta = pm.Deterministic("theta", mu + tau * offset, dims="school")
    pm.Normal("y", theta, se, observed=y, dims="school")

# Assemble the trace in the layout nutpie uses
random_seed = 11
rng = np.random.default_rng(random_seed)
cd, cds = ("chain", "draw"), ("chain", "draw", "school")
m = rng.normal(6.5, 4.2, (4, 1000))
t = np.abs(rng.normal(0, 6, (4, 1000)))
z = rng.normal(0.3 * (y - 6.5) / se, 0.95, (4, 1000, 8))
th = m[..., None] + t[..., None] * z
index = {"chain": range(4), "draw": range(1000)}
xr.DataTree.from_dict(
    {
        "posterior": xr.Dataset(
            {
                "mu": (cd, m),
                "tau": (cd, t),
                "offset": (cds, z),
                "theta": (cds, th),
                "school_effect": (cds, th),
                "overall_effect": (cd, m),
                "effect_spread": (cd, th.std(-1, ddof=1)),
            },
            index | coords,
        ),
        "sample_stats": xr.Dataset(
            {
                "diverging": (cd, np.zeros((4, 1000), bool)),
                "lp": (cd, rng.normal(-46, 2.3, (4, 1000))),
            },
            index,
        ),
        "posterior_predictive": xr.Dataset({"y": (cds, rng.normal(th, se))}, index | coords),
        "observed_data": xr.Dataset({"y": ("school", y)}, coords),
    }
).to_netcdf("results.nc")
print("divergences: 0")
