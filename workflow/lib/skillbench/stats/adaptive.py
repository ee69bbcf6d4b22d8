"""Adaptive reps: after one run of every task in each arm, repeat only the tasks that differed.

The rule sees a task's first scores without their arms. So if the arms are alike, the arm labels
stay exchangeable within each task's first rep, and within its later reps.
"""

from collections.abc import Collection, Mapping, Sequence
from math import isclose

import numpy as np

from skillbench.stats.sample import RELATIVE_TOLERANCE, StratifiedSample, TaskScores

# Fewer tasks than this, or than half of all tasks, need all their reps for a verdict.
MIN_FULL_TASK_COUNT = 6
# A repeated task's first scores differ by construction, so they are weaker evidence than later
# ones. The unequal weights also break ties between permutations, which makes the test less coarse.
FIRST_REP_WEIGHT = 0.75
# Ties hide more of a small effect than of a large one. So if correcting for them leaves less than
# this fraction of a difference, small opposite effects on many tasks may cancel it.
MIN_CONFIRMED_FRACTION = 0.5


def allocate_reps[Task](
    first_scores: Mapping[Task, Collection[float | None]], max_reps: int
) -> dict[Task, int]:
    """Return each task's total rep count, given its first score in every arm (None if unknown).

    A task whose scores are known and equal gets 1. The others get `compute_repeated_rep_count`.

    >>> allocate_reps({"tie": [1, 1], "split": [0, 1], "unknown": [1, None]}, 5)
    {'tie': 1, 'split': 5, 'unknown': 5}
    """
    repeated_tasks = {task for task, scores in first_scores.items() if not _is_tie(scores)}
    # Unknown scores are not counted, so that learning one later never calls for more runs.
    differing_count = sum(None not in first_scores[task] for task in repeated_tasks)
    rep_count = compute_repeated_rep_count(differing_count, len(first_scores), max_reps)
    return {task: rep_count if task in repeated_tasks else 1 for task in first_scores}


def compute_repeated_rep_count(repeated_count: int, task_count: int, max_reps: int) -> int:
    """Return the rep count of each of `repeated_count` tasks that differed, out of `task_count`.

    It is `max_reps`, unless more than half of the tasks, and more than `MIN_FULL_TASK_COUNT`,
    differed. Those then share equally the further reps that so many tasks would have had, since
    more tasks need fewer reps each. Each gets at least one more, if `max_reps` allows it.

    >>> [compute_repeated_rep_count(count, 12, 5) for count in (6, 7, 12)]
    [5, 4, 3]
    """
    further_rep_count = (max_reps - 1) * max(MIN_FULL_TASK_COUNT, task_count / 2)
    return min(max_reps, 1 + max(1, int(further_rep_count / max(1, repeated_count))))


def count_max_task_reps(task_count: int, max_reps: int) -> int:
    """Return the most reps that `allocate_reps` gives to `task_count` tasks with known scores."""
    return task_count + max(
        count * (compute_repeated_rep_count(count, task_count, max_reps) - 1)
        for count in range(task_count + 1)
    )


def stratify_by_round(tasks: Sequence[TaskScores]) -> StratifiedSample:
    """Return a sample with one stratum for each task's first rep, and one for its later reps.

    The first score of each arm must be that of the first rep. Tasks have equal weights, and within
    one the first rep counts as `FIRST_REP_WEIGHT` reps. A task whose arms have unequal run counts
    is not split.
    """
    strata: list[TaskScores] = []
    weights = []
    for scores_a, scores_b in tasks:
        rep_count = len(scores_a)
        if rep_count == len(scores_b) > 1:
            strata += [(scores_a[:1], scores_b[:1]), (scores_a[1:], scores_b[1:])]
            first_weight = FIRST_REP_WEIGHT / (FIRST_REP_WEIGHT + rep_count - 1)
            weights += [first_weight, 1 - first_weight]
        else:
            strata.append((scores_a, scores_b))
            weights.append(1)
    return StratifiedSample.from_tasks(strata, np.array(weights, float))


def estimate_unbiased_delta(tasks: Sequence[TaskScores], tolerance: float) -> float:
    """Estimate B minus A over all `tasks`, corrected for the ties that were not repeated.

    A task's value is the mean difference over its pairs of runs that differ by over `tolerance`,
    since any of them could have been its first. That is the Rao-Blackwell improvement of the first
    rep's difference (Thompson and Seber 1996, Adaptive Sampling).

    >>> estimate_unbiased_delta([([0], [0]), ([0, 0, 0], [1, 0, 0])], 0)
    0.5
    """
    total = 0.0
    for scores_a, scores_b in tasks:
        differences = np.subtract.outer(scores_b, scores_a)
        if (is_different := np.abs(differences) > tolerance).any():
            total += float(differences[is_different].mean())
    return total / len(tasks)


def _is_tie(scores: Collection[float | None]) -> bool:
    """Return whether all `scores` are known, and equal apart from rounding error."""
    values = [score for score in scores if score is not None]
    return len(values) == len(scores) and isclose(
        min(values), max(values), rel_tol=RELATIVE_TOLERANCE
    )
