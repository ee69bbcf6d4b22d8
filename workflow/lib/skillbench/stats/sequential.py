"""Group sequential testing: a check after each rep, at one level (Pocock 1977, Biometrika 64).

Intervals at that level are valid at all interim checks simultaneously, so they are valid under any
stopping rule (Jennison and Turnbull 1989, JRSS B 51).
"""

from functools import lru_cache
from math import sqrt
from statistics import NormalDist

import numpy as np

# One rep per arm gives no estimate of the variance between runs.
MIN_INTERIM_REP_COUNT = 2


def compute_first_interim_rep_count(max_reps: int) -> int:
    """Return the rep count of the first interim check: `MIN_INTERIM_REP_COUNT`, or `max_reps`.

    The smaller of the two applies. An interim check is a test that can stop the experiment early.
    """
    return min(MIN_INTERIM_REP_COUNT, max_reps)


@lru_cache(maxsize=4096)
def adjust_p_for_interim_checks(p: float, max_reps: int | None) -> float:
    """Return the null probability of a p-value at most `p` at any check up to `max_reps` reps.

    A `max_reps` of None means a single check, and returns `p`.
    """
    if max_reps is None or max_reps <= MIN_INTERIM_REP_COUNT or p >= 1:
        return float(p)
    rep_counts = range(MIN_INTERIM_REP_COUNT, max_reps + 1)
    if p < 1e-9:
        return p * len(rep_counts)

    from scipy.special import ndtr

    # The cumulative sum is a random walk. Gauss-Legendre quadrature propagates the density of the
    # paths that have not crossed the boundary from each check to the next.
    critical_z = -NormalDist().inv_cdf(p / 2)
    nodes, weights = _compute_quadrature_rule(24 * int(sqrt(max_reps) + 1))
    positions = np.zeros(1)
    masses = np.ones(1)
    crossing_probability = 0.0
    previous_rep_count = 0
    for rep_count in rep_counts:
        boundary = critical_z * sqrt(rep_count)
        step_sd = sqrt(rep_count - previous_rep_count)
        crossing_probability += 2 * float(masses @ ndtr((positions - boundary) / step_sd))
        steps = (boundary * nodes[:, None] - positions) / step_sd
        masses = np.exp(-(steps**2) / 2) @ masses * weights * boundary / (step_sd * sqrt(2 * np.pi))
        positions = boundary * nodes
        previous_rep_count = rep_count
    return min(1.0, crossing_probability)


@lru_cache(maxsize=64)
def compute_pocock_level(alpha: float, max_reps: int | None) -> float:
    """Compute the nominal level per check that gives an overall type I error rate of `alpha`.

    A `max_reps` of None means a single check, and returns `alpha`.

    >>> round(compute_pocock_level(0.05, 8), 4)
    0.0145
    """
    if max_reps is None or max_reps <= MIN_INTERIM_REP_COUNT:
        return float(alpha)

    from scipy.optimize import brentq

    def compute_excess_error_rate(level: float) -> float:
        return adjust_p_for_interim_checks(level, max_reps) - alpha

    return float(brentq(compute_excess_error_rate, alpha / max_reps, alpha, xtol=1e-15))


_compute_quadrature_rule = lru_cache(maxsize=8)(np.polynomial.legendre.leggauss)
