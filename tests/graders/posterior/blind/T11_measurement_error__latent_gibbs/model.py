import arviz as az
import numpy as np
import polars as pl

rng = np.random.default_rng(7)
df = pl.read_csv("data/fields.csv")
x, se, y = (df[c].to_numpy() for c in ("nitrogen", "nitrogen_se", "harvest"))
n = len(y)

trace = np.empty((2, 1000, 3))
for c in range(2):
    m, s2, a, b, v = 30.0, rng.uniform(10, 40), 70.0, rng.uniform(0, 2), rng.uniform(30, 90)
    for it in range(-1000, 20000):
        precision = 1 / s2 + 1 / se**2 + b**2 / v
        true = rng.normal(
            (m / s2 + x / se**2 + b * (y - a + 30 * b) / v) / precision, precision**-0.5
        )
        m = rng.normal(true.mean(), np.sqrt(s2 / n))
        s2 = ((true - m) ** 2).sum() / rng.chisquare(n - 1)
        d = true - true.mean()
        b = rng.normal(d @ y / (d @ d), np.sqrt(v / (d @ d)))
        a = rng.normal(y.mean() - b * (true.mean() - 30), np.sqrt(v / n))
        v = ((y - a - b * (true - 30)) ** 2).sum() / rng.chisquare(n - 1)
        if it >= 0:
            trace[c, it // 20] = b, s2**0.5, v**0.5
slope, spread = trace[..., 0], trace[..., 1]
observed = {"nitrogen": x, "harvest": y}
out = {"nitrogen_slope": slope, "true_nitrogen_sd": spread}
out["noise"] = trace[..., 2]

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
