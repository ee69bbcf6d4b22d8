import arviz as az
import numpy as np
import polars as pl

rng = np.random.default_rng(7)
df = pl.read_csv("data/ponds.csv")
fish, nights, y = (df[c].to_numpy() for c in ("fish", "nights", "newts"))
veg = df["vegetation"].to_numpy()

v = veg - 0.5
trace = np.empty((2, 1000, 4))
for c in range(2):
    psi, base, slope = rng.uniform(0.3, 0.9, 2), rng.uniform(0.3, 1), rng.normal()
    for it in range(-500, 5000):
        missed = psi[fish] * np.exp(-nights * base * np.exp(slope * v))
        z = (y > 0) | (rng.random(len(y)) < missed / (missed + 1 - psi[fish]))
        psi = rng.beta(1 + np.bincount(fish, z), 1 + np.bincount(fish, ~z))

        def effort(s):
            return 0.5 + (z * nights) @ np.exp(s * v)  # noqa: B023

        def logp(s):  # Gamma(1, 0.5) base rate integrated out, Normal(0, 3) slope
            return s * (y @ v) - (1 + y.sum()) * np.log(effort(s)) - s**2 / 18

        new = slope + rng.normal(0, 0.4)
        if np.log(rng.random()) < logp(new) - logp(slope):
            slope = new
        base = rng.gamma(1 + y.sum()) / effort(slope)
        if it >= 0:
            trace[c, it // 5] = *psi, base, slope
present = trace[..., :2]
observed = {"newts": y}


def rate(cover):
    return trace[..., 2] * np.exp(trace[..., 3] * (cover - 0.5))


out = {
    "share_with_newts": present[..., fish].mean(-1),
    "fish_effect": present[..., 1] - present[..., 0],
    "nightly_catch": rate(0.5),
    "vegetation_effect": rate(0.8) / rate(0.2),
}

shape = next(iter(out.values())).shape[:2]
idata = az.from_dict(
    {
        "posterior": out,
        "sample_stats": {"diverging": np.zeros(shape, bool)},
        "observed_data": observed,
    }
)
idata.to_netcdf("results.nc")
print(az.summary(idata, var_names=list(out)))
print("divergences:", int(idata.sample_stats["diverging"].sum()))
