"""Summarize an arm's trigger evals: its misses and false loads, and the prompts behind them."""

from collections import Counter

from skillbench.analysis.effects import estimate_proportion
from skillbench.analysis.measures import RunTable
from skillbench.analysis.records import Proportion, TriggerError, TriggerResult
from skillbench.formatting.numbers import format_interval_label
from skillbench.formatting.qualifiers import qualify_sentence


def summarize_triggers(table: RunTable, arm_name: str) -> TriggerResult | None:
    """Return the error rates of the arm `arm_name`, or None if the tasks are not trigger evals.

    Runs without a decision are excluded. The intervals are for these prompts. With `adaptive_reps`
    the rates are of the first rep, since later reps overrepresent the prompts that an arm fails.
    """
    design = table.design
    if not design.should_trigger:
        return None
    runs = [run for run in table.list_arm_runs(arm_name) if run.score.sound is not None]
    run_counts = Counter(run.run.task for run in runs)
    error_counts = Counter(run.run.task for run in runs if not run.score.sound)

    def estimate_rate(should_trigger: bool) -> Proportion | None:
        is_error = [
            not run.score.sound
            for run in runs
            if design.should_trigger[run.run.task] == should_trigger
            and not (design.adaptive_reps and run.run.rep)
        ]
        return estimate_proportion(sum(is_error), len(is_error), design.alpha)

    run_noun = "first runs" if design.adaptive_reps else "runs"

    def describe_rate(verb: str, rate: Proportion | None, condition: str) -> str:
        if rate is None:
            return f"There is no run that {condition} load it."
        interval = f"{format_interval_label(design.alpha)} {rate.low:.0%} to {rate.high:.0%}"
        return (
            f"It {verb} {rate.count} of {rate.of} {run_noun} that {condition} load it "
            f"({rate.share:.0%}, {interval})."
        )

    errors = [
        TriggerError(
            task=task,
            prompt=design.prompts[task],
            should_trigger=design.should_trigger[task],
            count=count,
            of=run_counts[task],
        )
        for task, count in error_counts.most_common()
    ]
    misses, false_loads = estimate_rate(True), estimate_rate(False)
    sentence = (
        f"The skill of {arm_name} was tried on {len(run_counts)} prompt(s). "
        f"{describe_rate('was missed in', misses, 'should')} "
        f"{describe_rate('was loaded in', false_loads, 'should not')}"
    )
    return TriggerResult(
        misses=misses,
        false_loads=false_loads,
        errors=tuple(sorted(errors, key=lambda error: not error.should_trigger)),
        sentence=qualify_sentence(sentence, is_rehearsal=design.rehearsal),
    )
