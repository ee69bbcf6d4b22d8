"""Write catches from 500 ponds, some of which hold no newts at all."""

from pathlib import Path

import numpy as np
import polars as pl

HERE = Path(__file__).parent
PONDS = 500
OCCUPIED, FISH_EFFECT = 1.2, -1.8  # log odds
RATE, VEGETATION_EFFECT = 0.35, 1.2  # newts a night in a bare pond; log ratio for full cover

rng = np.random.default_rng(8)
fish = (rng.random(PONDS) < 0.4).astype(int)
vegetation = rng.beta(2, 2, PONDS).round(2)
nights = rng.integers(1, 7, PONDS)
chance = 1 / (1 + np.exp(-(OCCUPIED + FISH_EFFECT * fish)))
expected = nights * RATE * np.exp(VEGETATION_EFFECT * vegetation)
newts = (rng.random(PONDS) < chance) * rng.poisson(expected)

table = pl.DataFrame({"fish": fish, "vegetation": vegetation, "nights": nights, "newts": newts})
table.write_csv(HERE / "data/ponds.csv", float_precision=2)
