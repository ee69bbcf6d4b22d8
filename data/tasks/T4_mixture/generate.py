"""Write 500 points from three equally likely Gaussian components."""

from pathlib import Path

import numpy as np
import polars as pl

MEANS = np.array([-5.0, 0.0, 5.0])
SDS = np.array([0.5, 2.0, 0.75])

rng = np.random.default_rng(42)
component = rng.integers(0, 3, 500)
x = rng.normal(MEANS[component], SDS[component])
pl.DataFrame({"x": x}).write_csv(Path(__file__).parent / "data/synthetic/mixture_data.csv")
