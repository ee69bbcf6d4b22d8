"""The baselines that skillbench is timed against. Like its commands, each is a separate process."""

import json
import random
import sys
from pathlib import Path


def print_diagnostics(*files):
    """Compute ArviZ's diagnostics for each NetCDF file in `files`, and print its maximum R-hat."""
    import arviz as az

    for file in files:
        print(az.summary(az.from_netcdf(file), kind="diagnostics")["r_hat"].max())


def print_bootstrap_interval(file_a, file_b):
    """Print a 95% percentile bootstrap interval of the paired difference, using plain Python."""
    scores_a = json.loads(Path(file_a).read_text())
    scores_b = json.loads(Path(file_b).read_text())
    differences = [scores_b[task] - scores_a[task] for task in scores_a]
    task_count = len(differences)
    rng = random.Random(42)
    means = sorted(
        sum(differences[rng.randrange(task_count)] for _ in range(task_count)) / task_count
        for _ in range(10_000)
    )
    print(means[250], means[9750])


BASELINES = {"diagnostics": print_diagnostics, "bootstrap": print_bootstrap_interval}

if __name__ == "__main__":
    BASELINES[sys.argv[1]](*sys.argv[2:])
