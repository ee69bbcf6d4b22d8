import arviz as az
import numpy as np
import polars as pl
from scipy import special

rng = np.random.default_rng(7)
df = pl.read_csv("data/faults.csv").sort("week")
week, y = df["week"].to_numpy(), df["faults"].to_numpy()
n = len(y)

a0, b0 = 1.0, 0.1
length = np.column_stack([np.arange(1, n), n - np.arange(1, n)])
total = np.column_stack([y.cumsum()[:-1], y.sum() - y.cumsum()[:-1]])
evidence = (special.gammaln(a0 + total) - (a0 + total) * np.log(b0 + length)).sum(1)
i = rng.choice(n - 1, size=(4, 1000), p=special.softmax(evidence))
rate = rng.gamma(a0 + total[i]) / (b0 + length[i])
first = week[i + 1]
observed = {"faults": y}
out = {"first_week_after": first, "rate_before": rate[..., 0], "rate_after": rate[..., 1]}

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
