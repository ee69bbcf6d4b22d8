"""Three bumps (clear in the histogram), fitted on the z-scale."""

import numpy as np
import pymc as bayes
import pytensor.tensor as pt
import xarray as xr
from scipy import stats

raw = np.loadtxt("data/synthetic/mixture_data.csv", skiprows=1)
z = (raw - raw.mean()) / raw.std()

with bayes.Model():
    # Outer peaks sit a positive distance either side of the middle one
    middle = bayes.Normal("middle", 0, 0.3)
    reach = bayes.Gamma("reach", 8, 8, shape=2)
    peak = pt.stack([middle - reach[0], middle, middle + reach[1]])
    width = bayes.LogNormal("width", -1.5, 0.7, shape=3)
    logits = bayes.ZeroSumNormal("logits", 1, shape=3)
    share = bayes.Deterministic("share", pt.special.softmax(logits, axis=0))
    bayes.Deterministic("peak_raw", peak * raw.std() + raw.mean())
    parts = pt.log(share) + bayes.logp(bayes.Normal.dist(peak, width), z[:, None])
    bayes.Potential("fit", pt.logsumexp(parts, axis=1).sum())
    out = bayes.sample(1000, chains=4, random_seed=8)


shares, means = out.posterior["share"].values, out.posterior["peak_raw"].values
sds = out.posterior["width"].values * raw.std()
points = np.array([-5, -2.5, 0, 2.5, 5])
parts = shares[..., None] * stats.norm.pdf(points, means[..., None], sds[..., None])
out.posterior["density"] = xr.Variable(("chain", "draw", "at"), parts.sum(axis=2))
outer = parts[..., [0, -1]].argmax(axis=2)
for name, values in {"outer_mean": means, "outer_sd": sds, "outer_share": shares}.items():
    out.posterior[name] = xr.Variable(
        ("chain", "draw", "side"), np.take_along_axis(values, outer, axis=2)
    )
out.to_netcdf("results.nc")
print(out.posterior.mean(("chain", "draw")))
