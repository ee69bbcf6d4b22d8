"""Pair each arm with its control, and derive a rehearsal's planted effects from the pairs."""

from skillbench.errors import UserError, format_suggestion
from skillbench.study.arms import Arm, ArmDifference, ArmPair
from skillbench.study.config import Config


def create_arm_pairs(arms: dict[str, Arm], config: Config) -> tuple[ArmPair, ...]:
    """Return a pair for each of `arms` that has a control. The first arm is the baseline.

    Raise `UserError` if a control is unknown or ambiguous, or two arms control each other.
    """
    pairs: list[ArmPair] = []
    for arm in arms.values():
        control_name = config.conditions[arm.name].control
        if control_name:
            control: Arm | None = _get_named_control(arm, arms, control_name)
        else:
            control = _infer_control(arm, arms)
        if control is None:
            continue
        if any((pair.arm, pair.control) == (control.name, arm.name) for pair in pairs):
            raise UserError(
                f"conditions.{arm.name}: this arm and {control.name} control each other. "
                "Change `control` for one of them."
            )
        differs_by = _classify_difference(arm, control)
        pairs.append(ArmPair(control=control.name, arm=arm.name, differs_by=differs_by))
    return tuple(pairs)


def _get_named_control(arm: Arm, arms: dict[str, Arm], control_name: str) -> Arm:
    """Return the arm called `control_name`. Raise `UserError` if it is unknown or is `arm`."""
    other_names = [name for name in arms if name != arm.name]
    if control_name not in other_names:
        raise UserError(
            f'conditions.{arm.name}: `control` must name another arm, not "{control_name}". '
            f"{format_suggestion(control_name, other_names)}"
        )
    return arms[control_name]


def _infer_control(arm: Arm, arms: dict[str, Arm]) -> Arm | None:
    """Return the control for `arm`, which has no `control` setting, or None if it needs none.

    Among the arms with its model and effort, select its unablated version, or else the first with
    the baseline's skills and delivery. If that is `arm` itself, return None, or the baseline if no
    other arm has its model and effort. The baseline, the first of `arms`, has no control. If no arm
    matches, return the baseline in a two-arm study, and otherwise raise `UserError`.
    """
    baseline = next(iter(arms.values()))
    if arm is baseline:
        return None
    same_model_arms = [other for other in arms.values() if _has_same_model_and_effort(arm, other)]
    unablated_arms = [
        other
        for other in same_model_arms
        if (other.skills, other.delivery) == (arm.unablated_skills, arm.delivery)
    ]
    baseline_treatment_arms = [
        other for other in same_model_arms if other.treatment == baseline.treatment
    ]
    control = next(iter(unablated_arms + baseline_treatment_arms), None)
    if control is arm:
        return baseline if len(same_model_arms) == 1 else None
    if control is None and len(arms) > 2:
        raise UserError(
            f'conditions.{arm.name}: differs from the baseline "{baseline.name}" in both skill and '
            f"model or effort. If that is intended, set `control: {baseline.name}`. Otherwise add "
            f"an arm with the baseline's skill, model: {arm.model} and effort: {arm.effort}."
        )
    return control or baseline


def _has_same_model_and_effort(arm: Arm, other: Arm) -> bool:
    return (arm.model, arm.effort) == (other.model, other.effort)


def _classify_difference(arm: Arm, control: Arm) -> ArmDifference:
    """Return whether the two arms differ in skill, in model or effort, in both or in nothing."""
    has_same_treatment = arm.treatment == control.treatment
    if _has_same_model_and_effort(arm, control):
        return "nothing" if has_same_treatment else "skill"
    return "model" if has_same_treatment else "both"


def compute_planted_probabilities(
    config: Config, arms: dict[str, Arm], pairs: tuple[ArmPair, ...]
) -> dict[str, float]:
    """Return, by arm, the probability that a rehearsal's scripted model writes a sound solution.

    The arms are offset by `rehearsal.effect`, with the lowest and highest symmetric about 0.5. A
    scalar effect applies to every non-placebo arm that differs from its control. Raise `UserError`
    if the setting names an unknown arm, or its values span more than 1.
    """
    effect = config.rehearsal.effect
    if isinstance(effect, dict):
        effects = effect
    else:
        effects = {
            pair.arm: effect
            for pair in pairs
            if pair.differs_by != "nothing" and not arms[pair.arm].is_placebo
        }
        effects |= {
            pair.arm: effects.get(pair.control, 0.0)
            for pair in pairs
            if pair.differs_by == "nothing"
        }
    for name in effects:
        if name not in arms:
            raise UserError(
                f'rehearsal.effect: unknown arm "{name}". {format_suggestion(name, arms)}'
            )
    offsets = {name: effects.get(name, 0.0) for name in arms}
    min_offset = min(offsets.values())
    max_offset = max(offsets.values())
    if max_offset - min_offset > 1:
        raise UserError(
            f"rehearsal.effect: the values range from {min_offset:g} to {max_offset:g}, but two "
            "probabilities cannot differ by more than 1."
        )
    base_probability = (1 - min_offset - max_offset) / 2
    return {name: round(base_probability + offset, 9) for name, offset in offsets.items()}
