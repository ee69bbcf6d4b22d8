"""Write 150 weekly counts whose rate drops once."""

from pathlib import Path

import numpy as np
import polars as pl

HERE = Path(__file__).parent
WEEKS = 150
FIRST_WEEK_AFTER = 104
RATE_BEFORE, RATE_AFTER = 9.0, 4.0

# This seed leaves two weeks about equally likely, so that being a week out, or certain, shows.
rng = np.random.default_rng(78)
week = np.arange(1, WEEKS + 1)
mean = np.where(week < FIRST_WEEK_AFTER, RATE_BEFORE, RATE_AFTER)

pl.DataFrame({"week": week, "faults": rng.poisson(mean)}).write_csv(HERE / "data/faults.csv")
