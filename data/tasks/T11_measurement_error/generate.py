"""Write 300 fields whose yield depends on soil nitrogen, which is measured with error."""

from pathlib import Path

import numpy as np
import polars as pl

HERE = Path(__file__).parent
FIELDS = 300
NITROGEN, NITROGEN_SD = 30.0, 5.0
YIELD, SLOPE, NOISE = 70.0, 1.8, 5.0

rng = np.random.default_rng(11)
nitrogen = rng.normal(NITROGEN, NITROGEN_SD, FIELDS)
error = rng.uniform(3, 6, FIELDS).round(1)
mean = YIELD + SLOPE * (nitrogen - NITROGEN)

table = pl.DataFrame(
    {
        "nitrogen": rng.normal(nitrogen, error),
        "nitrogen_se": error,
        "harvest": rng.normal(mean, NOISE),
    }
)
table.write_csv(HERE / "data/fields.csv", float_precision=2)
