"""Write Weibull lifetimes of 800 pumps, cut short where the study ended first."""

from pathlib import Path

import numpy as np
import polars as pl

HERE = Path(__file__).parent
PUMPS = 800
SHAPE, SCALE = 1.25, 14.0  # months, for a standard seal at half load
SEAL_EFFECT, LOAD_EFFECT = 0.7, -1.2  # log ratios of lifetime

rng = np.random.default_rng(9)
new_seal = rng.integers(0, 2, PUMPS)
load = rng.uniform(0.2, 1, PUMPS).round(2)
scale = SCALE * np.exp(SEAL_EFFECT * new_seal + LOAD_EFFECT * (load - 0.5))
lifetime = scale * rng.weibull(SHAPE, PUMPS)
watched = rng.uniform(10, 36, PUMPS)

table = pl.DataFrame(
    {
        "new_seal": new_seal,
        "load": load,
        "months": np.minimum(lifetime, watched),
        "failed": (lifetime <= watched).astype(int),
    }
)
table.write_csv(HERE / "data/pumps.csv", float_precision=2)
