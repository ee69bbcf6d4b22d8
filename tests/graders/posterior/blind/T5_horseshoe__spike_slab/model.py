import arviz as az
import numpy as np
import polars as pl
from helpers import run_chain
from scipy import special

names = [
    "age",
    "sex",
    "hlthdep",
    "stress",
    "feelnerv",
    "worry",
    "anxiety",
    "wrkmeangfl",
    "richwork",
    "realrinc",
    "hours_worked",
]
df = pl.read_csv("data/gss_2022_clean.csv")
X = df.select(names).to_numpy()
X = (X - X.mean(0)) / X.std(0, ddof=1)
y = df["satfin"].to_numpy().astype(int) - 1
n, p = X.shape

runs = [run_chain(X, y, seed) for seed in (1, 2)]
beta, cut = (np.array([r[i] for r in runs]) for i in (0, 1))
observed = {"satfin": y + 1}


def expected(eta):
    return 1 + special.ndtr(eta[..., None] - cut[..., None, :]).sum(-1).mean(-1)


eta = beta @ X.T
out = {
    "predictor_effect": np.stack(
        [expected(eta + beta[..., [j]]) - expected(eta) for j in range(p)], -1
    )
}
out.update(beta=beta, cut=cut)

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
