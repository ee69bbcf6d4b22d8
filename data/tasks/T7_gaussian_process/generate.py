"""Write 3,000 noisy readings of one curve from a Gaussian process."""

from pathlib import Path

import numpy as np
import polars as pl

HERE = Path(__file__).parent
READINGS, KILOMETRES = 3000, 100
LEVEL, AMPLITUDE, LENGTH_SCALE = 12.0, 2.0, 6.0
NOISE = 0.7
WAVES = 500

rng = np.random.default_rng(7)
position = np.sort(rng.uniform(0, KILOMETRES, READINGS)).round(3)
# Random Fourier features of the squared exponential kernel (Rahimi and Recht, 2007).
frequency = rng.normal(0, 1 / LENGTH_SCALE, WAVES)
phase = rng.uniform(0, 2 * np.pi, WAVES)
waves = np.cos(position[:, None] * frequency + phase)
mean = LEVEL + AMPLITUDE * np.sqrt(2 / WAVES) * waves.sum(axis=1)

table = pl.DataFrame({"position": position, "temperature": rng.normal(mean, NOISE)})
table.write_csv(HERE / "data/transect.csv", float_precision=3)
