"""The notes of a comparison: the data that it excludes, and the limits of its methods."""

from collections.abc import Sequence

from skillbench.compare.arms import ArmScores
from skillbench.compare.options import ComparisonOptions, has_cost_word
from skillbench.formatting.markdown import format_code_span
from skillbench.formatting.numbers import format_count
from skillbench.stats import Difference

# With fewer tasks, the percentile bootstrap's type I error rate is well above its alpha.
MIN_BOOTSTRAP_TASK_COUNT = 30
MAX_LISTED_ERROR_COUNT = 5
MAX_ERROR_LENGTH = 100


def list_exclusion_notes(
    arm_a: ArmScores, arm_b: ArmScores, missing_counts: Sequence[int]
) -> list[str]:
    """List the arms that were not compared, and each arm's missing runs with their main causes.

    `missing_counts` holds the number of runs without a score in A, and in B.
    """
    notes = []
    if other_arm_run_counts := arm_a.other_arm_run_counts | arm_b.other_arm_run_counts:
        other_arms = ", ".join(
            f"{format_code_span(name)} ({format_count(run_count, 'run')})"
            for name, run_count in other_arm_run_counts.items()
        )
        notes.append(f"Not compared: {other_arms}.")
    return notes + list_missing_run_notes(arm_a, arm_b, missing_counts)


def list_missing_run_notes(
    arm_a: ArmScores, arm_b: ArmScores, missing_counts: Sequence[int]
) -> list[str]:
    """List each arm's count in `missing_counts`, unless it is 0, with the main causes."""
    notes = []
    for label, arm, missing_count in zip("AB", (arm_a, arm_b), missing_counts, strict=True):
        if missing_count:
            causes = "; ".join(
                f"{run_count:,} of {format_code_span(str(error)[:MAX_ERROR_LENGTH])}"
                for error, run_count in arm.error_counts.most_common(MAX_LISTED_ERROR_COUNT)
            )
            missing_runs = format_count(missing_count, "run")
            notes.append(f"{label} has no score for {missing_runs}. {causes}".strip())
    return notes


def list_method_notes(
    arm_a: ArmScores,
    arm_b: ArmScores,
    difference: Difference,
    is_binary: bool,
    options: ComparisonOptions,
) -> list[str]:
    """List each arm's `source.note` and the statistical caveats that apply, without duplicates.

    `difference` is `arm_b` minus `arm_a`, and `is_binary` is whether every score is 0 or 1.
    """
    notes = [arm.source.note for arm in (arm_a, arm_b) if arm.source.note]
    if difference.unknown_count:
        notes.append(
            "The means leave out missing runs, and tasks with no score in one condition. The "
            "verdict, and each claim's interval and p, allow for any scores in their place."
        )
    if arm_a.source.interrupted_rep_count or arm_b.source.interrupted_rep_count:
        notes.append("An evaluation was cut short. It may lack whole tasks.")
    if has_cost_word(options.score_name):
        notes.append("A run that fails early is also cheap and quick: compare quality too.")
    if not difference.is_bounded:
        notes.append(
            "With no --scale, a rare run could score anything, so no_worse cannot be shown."
        )
    if arm_a is arm_b:
        notes.append(
            "A/A: one condition is compared with itself. That checks the files and the tool; to "
            "see how much results vary by chance, compare two independent runs of it."
        )
    if not is_binary:
        notes.append("The scores are graded, so there is no McNemar test.")
    if difference.has_repeats:
        notes.append(
            "Repeats are not tasks, so there is no McNemar test. The verdict comes from permuting "
            "runs within tasks."
        )
    else:
        notes.append("With one outcome a task, the two claims are the same.")
    if len({len(scores) for task in difference.tasks for scores in task}) > 1:
        notes.append(
            "The numbers of repeats differ, so there are no differences by seed. Each task still "
            "weighs the same."
        )
    if len(difference.tasks) < MIN_BOOTSTRAP_TASK_COUNT:
        notes.append(
            "With so few tasks the percentile bootstrap, which only --json gives, is too narrow."
        )
    if options.max_reps is not None:
        notes.append(
            f"Both claims allow for stopping after any block of up to {options.max_reps} reps. The "
            "other figures do not."
        )
    return list(dict.fromkeys(notes))
