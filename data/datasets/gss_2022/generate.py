"""Write stand_in.csv: invented respondents with the prepared GSS file's columns and codings.

Only summaries of the real file are used: category shares and the main effects, all rounded.
"""

from pathlib import Path

import numpy as np
import polars as pl
from scipy import stats

N = 487
# The survey records income in brackets; `realrinc` is a bracket's midpoint in 1986 dollars.
BRACKETS = [500, 2000, 3500, 4500, 5500, 6500, 7500, 9000, 11250, 13750, 16250, 18750, 21250]
BRACKETS += [23750, 27500, 32500, 37500, 45000, 55000, 67500, 82500, 100000, 120000, 140000, 160000]
INCOMES = np.append(np.array(BRACKETS) * 0.409, 141848.32887)
INCOME_SHARES = [1, 1, 1, 1, 2, 1, 1, 2, 3, 1, 2, 2, 3, 3, 5, 6, 5, 8, 11, 11, 7, 6, 5, 3, 2, 6]

# A seed whose sample has effects close to the real file's.
rng = np.random.default_rng(25)


def z(values):
    return (values - values.mean()) / values.std()


def noise(scale=1.0):
    return rng.normal(0, scale, N)


def graded(latent, shares):
    """Categories from 1 upwards, cut from `latent` so that they have these shares."""
    edges = np.quantile(latent, np.cumsum(shares)[:-1] / np.sum(shares))
    return np.searchsorted(edges, latent) + 1


age = np.round(18 + 64 * rng.beta(1.5, 2.1, N))
sex = rng.integers(1, 3, N)
distress = z(-0.3 * z(age) + 0.2 * z(sex) + noise())
hlthdep = graded(distress + noise(0.85), [35, 28, 26, 5, 6])
feelnerv = graded(distress + noise(0.5), [53, 34, 7, 6])
worry = graded(distress + noise(0.5), [60, 28, 6, 6])
workload = z(-0.2 * z(sex) + noise())
hours = np.round(np.clip(40 + 14 * stats.norm.ppf(stats.rankdata(workload) / (N + 1)), 0, 89))
hours = np.where(abs(hours - 40) <= 7, 40, hours)
earning = 0.45 * workload + 0.2 * z(age) - 0.1 * z(sex) - 0.08 * distress + noise(0.9)
realrinc = INCOMES[graded(earning, INCOME_SHARES) - 1]
liking = -0.62 * z(hlthdep) + 0.37 * z(age) - 0.13 * z(sex) + rng.logistic(size=N)
comfort = 0.66 * z(realrinc) - 0.42 * z(hlthdep) + 0.1 * z(liking) + rng.logistic(size=N)

table = pl.DataFrame(
    {
        "age": age,
        "sex": sex,
        "satjob": graded(liking, [3.5, 9, 41.5, 46]),
        "hlthdep": hlthdep,
        "stress": graded(0.3 * z(liking) - 0.4 * distress + noise(), [8, 22, 47, 16, 7]),
        "feelnerv": feelnerv,
        "worry": worry,
        "wrkmeangfl": graded(0.6 * z(liking) - 0.15 * distress + noise(), [3, 11, 54, 32]),
        "richwork": graded(-0.2 * z(liking) + 0.15 * z(age) + noise(), [63, 37]),
        "satfin": graded(comfort, [28, 51, 21]),
        "realrinc": realrinc,
        "anxiety": (feelnerv + worry) / 2,
        "hours_worked": hours,
    }
)
table = table.cast(pl.Float64).sort("age", maintain_order=True)
table.write_csv(Path(__file__).parent / "stand_in.csv")
