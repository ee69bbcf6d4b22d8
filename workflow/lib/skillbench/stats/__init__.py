"""Paired A/B statistics for any evaluation. Importing this loads NumPy and nothing heavier.

The package returns numbers and verdict identifiers; `skillbench.formatting` turns them into text.

>>> scores = {"easy": ([17, 18, 16], [19, 20, 19]), "hard": ([4, 9, 6], [12, 10, 14])}
>>> [result] = infer([Difference(scores.values())])
>>> result.verdict()
'helps'
"""

from skillbench.stats.adaptive import allocate_reps
from skillbench.stats.difference import Difference
from skillbench.stats.inference import (
    Inference,
    Verdict,
    apply_holm_correction,
    infer,
    is_requirement_met,
)
from skillbench.stats.missing import IncompleteDifference, UnknownScore
from skillbench.stats.paired import compute_bootstrap_interval, run_mcnemar_test
from skillbench.stats.power import (
    compute_minimum_detectable_effect,
    compute_reps_for_effect,
    compute_reps_for_no_worse,
)
from skillbench.stats.sequential import compute_first_interim_rep_count

__all__ = [
    "Difference",
    "IncompleteDifference",
    "Inference",
    "UnknownScore",
    "Verdict",
    "allocate_reps",
    "apply_holm_correction",
    "compute_bootstrap_interval",
    "compute_first_interim_rep_count",
    "compute_minimum_detectable_effect",
    "compute_reps_for_effect",
    "compute_reps_for_no_worse",
    "infer",
    "is_requirement_met",
    "run_mcnemar_test",
]
