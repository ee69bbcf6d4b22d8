"""Decide each comparison's verdict on the outcome measure."""

from dataclasses import dataclass

from skillbench.analysis.effects import infer_family
from skillbench.analysis.measures import RunTable
from skillbench.analysis.resources import is_saving_confounded
from skillbench.stats import Difference, Inference, Verdict
from skillbench.study.arms import ArmPair

# The control can be at the ceiling only within this fraction of the scale from its maximum.
CEILING_FRACTION = 0.15


@dataclass(frozen=True)
class Decision:
    """One comparison's inferences on the outcome measure, and the verdicts that they support."""

    inference: Inference
    new_tasks_inference: Inference
    is_provisional: bool
    """Whether unknown scores could change the verdict, in which case there is none."""
    has_confounded_saving: bool
    """Whether the arm uses less of a resource, but possibly only because it fails more often."""
    satisfied_verdicts: tuple[Verdict, ...]
    """The verdict, then any other that `--require` accepts. Empty if `is_provisional`."""

    @property
    def verdict(self) -> Verdict:
        return self.satisfied_verdicts[0] if self.satisfied_verdicts else "cannot_tell"

    @property
    def generalizes_to_new_tasks(self) -> bool:
        """Whether the verdict is `helps` or `harms`, and the test on new tasks is significant."""
        return self.verdict in ("helps", "harms") and self.new_tasks_inference.is_significant


def decide_verdicts(table: RunTable) -> dict[ArmPair, Decision]:
    """Decide the verdict of each arm against its control, with Holm's correction across all pairs.

    A pair for which `table.list_blocking_reasons` is non-empty is omitted, but counts in the
    correction.
    """
    design = table.design
    differences = {
        pair: table.compute_difference(table.outcome, pair)
        for pair in design.pairs
        if not table.list_blocking_reasons(pair)
    }
    new_task_differences = {
        pair: difference.generalize_to_new_tasks() for pair, difference in differences.items()
    }
    new_task_inferences = infer_family(design, new_task_differences, len(design.pairs))
    return {
        pair: _decide_verdict(table, pair, inference, new_task_inferences[pair])
        for pair, inference in infer_family(design, differences, len(design.pairs)).items()
    }


def _decide_verdict(
    table: RunTable, pair: ArmPair, inference: Inference, new_tasks_inference: Inference
) -> Decision:
    """Derive the decision on `pair` from `inference`, the test of the outcome on these tasks.

    The decision is provisional if unknown scores could change it. A resource saving that worse
    answers may explain gives `cannot_tell`. `new_tasks_inference` is stored unchanged.
    """
    is_robust = inference.is_verdict_robust(table.margin)
    is_confounded = False
    if table.outcome.lower_is_better and inference.verdict() == "helps":
        is_confounded = is_saving_confounded(table, table.outcome, pair)
        is_robust = is_robust and is_confounded == is_saving_confounded(
            table, table.outcome, pair, assume_worst_case=False
        )
    satisfied_verdicts: tuple[Verdict, ...] = (
        ("cannot_tell",) if is_confounded else inference.list_satisfied_verdicts(table.margin)
    )
    if table.design.skipped:
        satisfied_verdicts = satisfied_verdicts[:1]
    return Decision(
        inference,
        new_tasks_inference,
        is_provisional=not is_robust,
        has_confounded_saving=is_confounded,
        satisfied_verdicts=satisfied_verdicts if is_robust else (),
    )


def is_control_at_ceiling(inference: Inference) -> bool:
    """Return whether the control scores so high that a perfect arm could not have got `helps`.

    It is False if `inference` is significant, or if the control's mean is more than
    `CEILING_FRACTION` of the scale below the maximum.
    """
    difference = inference.difference
    min_score, max_score = difference.scale
    if max_score - difference.means[0] > CEILING_FRACTION * (max_score - min_score):
        return False
    perfect_arm_difference = Difference(
        [(control, [max_score] * len(arm)) for control, arm in difference.tasks], difference.scale
    )
    return perfect_arm_difference.p >= inference.nominal_level and not inference.is_significant
