import numpy as np
import xarray as xr

rng = np.random.default_rng(0)
draws = {"nitrogen_slope": rng.normal(1.65, 0.18, (4, 1000))}
draws["true_nitrogen_sd"] = rng.normal(4.9, 0.35, (4, 1000))
posterior = xr.Dataset({name: (("chain", "draw"), x) for name, x in draws.items()})
xr.DataTree.from_dict({"posterior": posterior}).to_netcdf("results.nc")
