"""Decide at an interim check which further runs to pay for."""

from skillbench.analysis.decisions import decide_verdicts
from skillbench.analysis.measures import RunTable
from skillbench.grading.scores import Scores
from skillbench.stats import UnknownScore, compute_first_interim_rep_count
from skillbench.study.arms import ArmPair


def collect_first_scores(scores: Scores) -> dict[str, list[float | None]]:
    """Return each task's outcome in every arm, or None if unknown. `scores` must have one rep."""
    table = RunTable(scores)
    return {
        task: [
            None if isinstance(score, UnknownScore) else score
            for arm in scores.design.arms
            for score in table.list_scores(table.outcome, task, arm.name)
        ]
        for task in scores.design.tasks
    }


def should_stop_study(scores: Scores) -> bool:
    """Return whether the study has all its reps, or may stop early with every verdict decided.

    Stopping early requires `design.stop_early`. A comparison with a failed isolation check need not
    be decided, nor one between identically configured arms unless there is no other kind.
    """
    design = scores.design
    if scores.blocks >= design.reps:
        return True
    if not design.stop_early or scores.blocks < compute_first_interim_rep_count(design.reps):
        return False
    table = RunTable(scores)
    decisions = decide_verdicts(table)

    def is_settled(pair: ArmPair) -> bool:
        decision = decisions.get(pair)
        if decision is None:
            # More runs cannot unblock a contaminated comparison, so it must not delay the stop.
            return bool(table.list_contamination(pair))
        return decision.verdict != "cannot_tell" and decision.inference.can_stop_early(table.margin)

    # An A/A check is expected to stay undecided, so it must not delay the other comparisons.
    pairs = [pair for pair in design.pairs if pair.differs_by != "nothing"] or design.pairs
    return all(map(is_settled, pairs))
