"""Write the heights of 60 seedlings whose starting heights and growth rates are correlated."""

from pathlib import Path

import numpy as np
import polars as pl

HERE = Path(__file__).parent
PLANTS, WEEKS = 60, 7
HEIGHT, HEIGHT_SD = 20.0, 4.0
GROWTH, GROWTH_SD = 2.5, 0.8
CORRELATION = -0.6
NOISE = 2.0

rng = np.random.default_rng(6)
first, second = rng.normal(size=(2, PLANTS))
start = HEIGHT + HEIGHT_SD * first
growth = GROWTH + GROWTH_SD * (CORRELATION * first + np.sqrt(1 - CORRELATION**2) * second)
plant, week = np.divmod(np.arange(PLANTS * WEEKS), WEEKS)
measured = (week == 0) | (rng.random(len(week)) < 0.85)
plant, week = plant[measured], week[measured]
mean = start[plant] + growth[plant] * week

table = pl.DataFrame({"plant": plant + 1, "week": week, "height": rng.normal(mean, NOISE)})
table.write_csv(HERE / "data/seedlings.csv", float_precision=2)
