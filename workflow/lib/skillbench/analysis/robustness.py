"""Check a verdict's sensitivity to unknown scores, and a rehearsal's recovery of its effect."""

from statistics import fmean

from skillbench.analysis.measures import SOUNDNESS, RunTable
from skillbench.analysis.records import EffectRecovery, MissingBounds
from skillbench.formatting.amounts import AmountFormatter
from skillbench.formatting.numbers import format_count
from skillbench.formatting.qualifiers import qualify_sentence
from skillbench.stats import Inference
from skillbench.study.arms import ArmPair


def compute_missing_bounds(table: RunTable, inference: Inference) -> MissingBounds | None:
    """Compute the differences and verdicts with the unknown scores at their worst and their best.

    `inference` is the test of the outcome. Return None if every score is known, or if an unknown
    score is unbounded.
    """
    difference = inference.difference
    if not difference.extreme_cases:
        return None
    deltas = [case.delta for case in difference.extreme_cases]
    verdicts = inference.list_extreme_verdicts(table.margin)
    amounts = AmountFormatter(table.outcome.unit).fit_precision(*deltas)
    worst_case, best_case = (
        f"{amounts.format_amount(delta)} ({verdict.replace('_', ' ')})"
        for delta, verdict in zip(deltas, verdicts, strict=True)
    )
    unknown_scores = format_count(difference.unknown_count, "unknown score")
    sentence = f"The {unknown_scores} could make the difference {worst_case} to {best_case}."
    return MissingBounds(
        runs=difference.unknown_count,
        worst_delta=deltas[0],
        best_delta=deltas[1],
        worst_verdict=verdicts[0],
        best_verdict=verdicts[1],
        sentence=qualify_sentence(sentence, is_rehearsal=table.design.rehearsal),
    )


def compute_effect_recovery(
    table: RunTable, pair: ArmPair, sound_inference: Inference
) -> EffectRecovery | None:
    """Compare the difference in soundness that a rehearsal configured with the one it measured.

    A rehearsal's runs are scripted, and are sound with their arm's probability `planted_sound`.
    `sound_inference` is the test of soundness for `pair`. Return None unless the study is a
    rehearsal and both arms have that probability.
    """
    probabilities = {arm.name: arm.planted_sound for arm in table.design.arms}
    control_probability = probabilities[pair.control]
    arm_probability = probabilities[pair.arm]
    if not table.design.rehearsal or control_probability is None or arm_probability is None:
        return None
    planted_delta = round(arm_probability - control_probability, 12)
    drawn_delta = _compute_drawn_delta(table, pair)
    recovered_delta = sound_inference.difference.delta
    misjudged_count = sum(
        run.run.attempt.rehearsed_sound is (not run.score.sound)
        for run in table.list_arm_runs(pair.control, pair.arm)
    )
    low, high = sound_inference.interval
    is_covered = low <= planted_delta <= high
    amounts = AmountFormatter(SOUNDNESS.unit, 0)
    sentence = (
        f"The rehearsal planted a difference of {amounts.format_amount(planted_delta)} in sound "
        f"answers, and by chance the scripted runs had {amounts.format_amount(drawn_delta)}. "
        f"Scoring recovered {amounts.format_amount(recovered_delta)}."
    )
    if misjudged_count:
        sentence += (
            f" It scored {format_count(misjudged_count, 'run')} otherwise than the script intended."
        )
    return EffectRecovery(
        planted=planted_delta,
        drawn=drawn_delta,
        recovered=recovered_delta,
        low=low,
        high=high,
        covered=is_covered,
        misjudged_runs=misjudged_count,
        sentence=sentence,
    )


def _compute_drawn_delta(table: RunTable, pair: ArmPair) -> float:
    """Compute arm minus control in the proportion of runs that were scripted to be sound.

    The tasks that have a run in both arms are weighted equally.
    """
    sound_flags: dict[tuple[str, str], list[float]] = {}
    for record in (run.run for run in table.list_arm_runs(pair.control, pair.arm)):
        is_sound = bool(record.attempt.rehearsed_sound)
        sound_flags.setdefault((record.task, record.arm), []).append(is_sound)
    task_deltas = [
        fmean(sound_flags[task, pair.arm]) - fmean(sound_flags[task, pair.control])
        for task in table.get_paired_values(SOUNDNESS, pair)
    ]
    # Adding 0.0 turns -0.0 into 0.0.
    return round(fmean(task_deltas), 12) + 0.0
