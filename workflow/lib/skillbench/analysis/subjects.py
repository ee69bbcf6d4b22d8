"""Name what a comparison tests, in the words that its author would use."""

from skillbench.analysis.measures import Measure, get_outcome_measure
from skillbench.formatting.verdicts import ComparisonFormatter
from skillbench.graders.records import QUALITY
from skillbench.grading.scores import ArmSummary, Design
from skillbench.study.arms import ArmPair

MAX_NAMED_SKILL_COUNT = 3


def create_formatter(design: Design, pair: ArmPair, measure: Measure) -> ComparisonFormatter:
    """Create the formatter for `measure`, whose subject is the skill that `pair` tests.

    The arms are named too, unless the study has only one skill arm and one control without a skill.
    If the arms differ only in their models, or not at all, the subject is the arm.
    """
    arms = {arm.name: arm for arm in design.arms}
    control, arm = arms[pair.control], arms[pair.arm]
    has_other_model = pair.differs_by in ("model", "both") and control.model != arm.model
    control_name = f"{control.name} ({control.model})" if has_other_model else control.name
    details = [arm.model] if has_other_model else []
    subject = _name_skills(design, arm) if pair.differs_by in ("skill", "both") else ""
    if not subject:
        subject = arm.name
        details += ["a placebo"] if arm.is_placebo else []
    elif len(arms) == 2 and not _name_skills(design, control) and pair.differs_by == "skill":
        control_name = control_name if control.skill_sha256 else ""
    elif subject != arm.name:
        details.insert(0, arm.name)
    if details:
        subject += f" ({', '.join(details)})"
    label = "quality" if measure.name == QUALITY else f"the {measure.label}"
    return ComparisonFormatter(
        subject,
        control_name,
        label,
        measure.unit,
        is_resource=measure.lower_is_better,
        is_outcome=measure.name == get_outcome_measure(design).name,
    )


def _name_skills(design: Design, arm: ArmSummary) -> str:
    """Return a singular noun phrase for the skills of `arm`, or "" if it has no named skill."""
    names = arm.skill_names
    if arm.has_task_skills and not arm.is_placebo:
        names = tuple({name for names in design.task_skills.values() for name in names})
    if len(names) > MAX_NAMED_SKILL_COUNT:
        return f"The {len(names):,}-skill set"
    return "+".join(sorted(names))
