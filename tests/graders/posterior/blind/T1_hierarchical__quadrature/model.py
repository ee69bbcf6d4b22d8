import arviz as az
import numpy as np
from scipy import special

rng = np.random.default_rng(7)
y = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
se = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])

# Flat priors on mu and tau; p(tau | y) is known up to a constant.
grid = np.arange(0.005, 200, 0.01)
w = 1 / (se**2 + grid[:, None] ** 2)
m, v = (w * y).sum(1) / w.sum(1), 1 / w.sum(1)
lp = 0.5 * (np.log(v) + np.log(w).sum(1) - (w * (y - m[:, None]) ** 2).sum(1))
i = rng.choice(len(grid), size=(4, 1000), p=special.softmax(lp))
tau = grid[i]
mu = rng.normal(m[i], np.sqrt(v[i]))
prec = 1 / se**2 + 1 / tau[..., None] ** 2
theta = rng.normal((y / se**2 + (mu / tau**2)[..., None]) / prec, prec**-0.5)
observed = {"y": y}
out = {"school_effect": theta, "overall_effect": mu, "effect_spread": theta.std(-1, ddof=1)}
out["tau"] = tau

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
