import numpy as np
import polars as pl
import xarray as xr
from scipy.special import expit

df = pl.read_csv("data/gss_2022_clean.csv")
names = "age sex hlthdep stress feelnerv worry anxiety wrkmeangfl richwork realrinc hours_worked"
x = df.select(names.split()).to_numpy()
x = (x - x.mean(axis=0)) / x.std(axis=0)
y = df["satfin"].to_numpy() - df["satfin"].mean()
n, slab, inclusion = len(y), 0.2**2, 0.25
rng = np.random.default_rng(1)
draws = np.zeros((4, 2200, 11))
for chain in draws:
    beta = rng.normal(0, 0.1, 11)
    for draw in chain:
        noise = ((y - x @ beta) ** 2).sum() / rng.chisquare(n - 1)
        for j in range(11):
            beta[j] = 0
            variance = 1 / (n / noise + 1 / slab)
            mean = variance * x[:, j] @ (y - x @ beta) / noise
            odds = np.log(inclusion / (1 - inclusion) * np.sqrt(variance / slab))
            if rng.random() < expit(odds + mean**2 / variance / 2):
                beta[j] = rng.normal(mean, np.sqrt(variance))
        draw[:] = beta
posterior = xr.Dataset({"predictor_effect": (("chain", "draw", "predictor"), draws[:, 200:])})
xr.DataTree.from_dict({"posterior": posterior}).to_netcdf("results.nc")
