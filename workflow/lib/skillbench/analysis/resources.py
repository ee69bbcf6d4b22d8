"""Compare resource use (cost, tokens, time and tries) while accounting for unsound answers."""

from dataclasses import replace
from statistics import fmean

from skillbench.analysis.effects import build_effect, infer_difference
from skillbench.analysis.measures import SOUNDNESS, Measure, RunTable
from skillbench.analysis.records import Effect, IntervalPair
from skillbench.graders.records import QUALITY
from skillbench.grading.scores import ScoredRun
from skillbench.stats import Difference
from skillbench.stats.difference import UNBOUNDED
from skillbench.study.arms import ArmPair

# With fewer in an arm, the ratio is too nonlinear for the delta method's interval to hold.
MIN_SOUND_ANSWER_COUNT = 5


def compute_effect_per_sound_answer(
    table: RunTable, resource: Measure, pair: ArmPair, soundness: Measure = SOUNDNESS
) -> Effect | None:
    """Compute the difference in `resource` per sound answer, or None if an arm has no such answer.

    `soundness` gives 1 for a run whose answer the grader accepted, and otherwise 0. Unsound runs
    count towards the resource. The effect has no p-value. Its interval is by the delta method, and
    is omitted below `MIN_SOUND_ANSWER_COUNT` sound answers in either arm.
    """
    usage_by_task = table.get_paired_values(resource, pair).values()
    soundness_by_task = table.get_paired_values(soundness, pair).values()
    linearized_values = []
    sound_counts = []
    for arm_index in (0, 1):
        task_usages = [task[arm_index] for task in usage_by_task]
        task_flags = [task[arm_index] for task in soundness_by_task]
        sound_count = sum(map(sum, task_flags))
        if not sound_count:
            return None
        sound_counts.append(sound_count)
        sound_rate = fmean([fmean(flags) for flags in task_flags])
        ratio = fmean([fmean(usages) for usages in task_usages]) / sound_rate
        linearized_values.append(
            [
                [
                    ratio + (usage - ratio * is_sound) / sound_rate
                    for usage, is_sound in zip(usages, flags, strict=True)
                ]
                for usages, flags in zip(task_usages, task_flags, strict=True)
            ]
        )
    difference = Difference(zip(*linearized_values, strict=True), UNBOUNDED)
    label = resource.label.replace("a run", "a sound answer")
    effect = build_effect(
        replace(resource, label=label), infer_difference(table.design, difference)
    )
    cleared_fields = {"p": None, "p_unadjusted": None, "standardised": None, "differs": False}
    if min(sound_counts) < MIN_SOUND_ANSWER_COUNT:
        cleared_fields |= dict.fromkeys(IntervalPair.model_fields)
    return effect.model_copy(update=cleared_fields)


def is_saving_confounded(
    table: RunTable, resource: Measure, pair: ArmPair, *, assume_worst_case: bool = True
) -> bool:
    """Return whether the arm's saving in `resource` may be the result of worse answers.

    It may if the arm has no sound answer, is significantly worse in soundness or quality, or has a
    lower rate of sound answers and is not shown to use less per sound answer. Unknown scores count
    against the arm if `assume_worst_case`, and otherwise in its favor.
    """

    def impute_soundness(run: ScoredRun) -> float:
        if run.score.sound is not None:
            return int(run.score.sound)
        is_control = run.run.arm == pair.control
        return int(is_control == assume_worst_case)

    def impute_difference(measure: Measure) -> Difference:
        difference = table.compute_difference(measure, pair)
        return (difference.extreme_cases or [difference])[0 if assume_worst_case else -1]

    sound_difference = impute_difference(SOUNDNESS)
    quality_difference = impute_difference(table.measures[QUALITY])
    if not sound_difference.means[1] or any(
        infer_difference(table.design, difference).verdict() == "harms"
        for difference in (sound_difference, quality_difference)
    ):
        return True
    if sound_difference.delta >= 0:
        return False
    soundness = replace(SOUNDNESS, get_value=impute_soundness)
    effect = compute_effect_per_sound_answer(table, resource, pair, soundness)
    return effect is None or effect.high is None or effect.high >= 0
