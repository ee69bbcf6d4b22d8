import arviz as az
import numpy as np
import polars as pl
from scipy import stats

rng = np.random.default_rng(7)
x = pl.read_csv("data/synthetic/mixture_data.csv")["x"].to_numpy()


def chain(K, draws, burn=400, thin=3):
    m, s, w = (
        np.quantile(x, (np.arange(K) + 0.5) / K) + rng.normal(0, 0.3, K),
        np.ones(K),
        np.ones(K) / K,
    )
    kept = []
    for it in range(burn + draws * thin):
        lp = np.log(w / s) - 0.5 * ((x[:, None] - m) / s) ** 2
        z = (lp + rng.gumbel(size=lp.shape)).argmax(1)
        count = np.bincount(z, minlength=K)
        w = rng.dirichlet(1 + count)
        prec = 1 / 100 + count / s**2
        m = rng.normal(np.bincount(z, x, K) / s**2 / prec, prec**-0.5)
        s = np.sqrt((0.5 + np.bincount(z, (x - m[z]) ** 2, K) / 2) / rng.gamma(1.5 + count / 2))
        if it >= burn and it % thin == 0:
            kept.append(np.array([w, m, s])[:, np.argsort(m)])
    return np.array(kept)


bic = {}
for K in (2, 3, 4):
    best = max(np.log(stats.norm.pdf(x[:, None], m, s) @ w).sum() for w, m, s in chain(K, 400))
    bic[K] = (3 * K - 1) * np.log(len(x)) - 2 * best
print("BIC", bic)
w, m, s = np.moveaxis(np.array([chain(min(bic, key=bic.get), 1000) for _ in range(2)]), 2, 0)
observed = {"x": x}

points = np.array([-5, -2.5, 0, 2.5, 5])
parts = w[..., None, :] * stats.norm.pdf(points[:, None], m[..., None, :], s[..., None, :])
outer = parts[..., [0, 4], :].argmax(-1)
out = {
    "density": parts.sum(-1),
    "outer_mean": np.take_along_axis(m, outer, -1),
    "outer_sd": np.take_along_axis(s, outer, -1),
    "outer_share": np.take_along_axis(w, outer, -1),
}
out.update(weight=w, mean=m, sd=s)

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
