"""Show what a gain on evals rests on: each kind of expectation, and those that never vary."""

from collections import defaultdict
from typing import Literal

from skillbench.analysis.effects import build_effect, infer_difference
from skillbench.analysis.measures import SOUNDNESS, Measure, RunTable
from skillbench.analysis.records import PartEffect, UniformExpectation
from skillbench.formatting.amounts import AmountFormatter
from skillbench.formatting.numbers import format_count
from skillbench.graders.records import Check, compute_share_bounds
from skillbench.grading.scores import ScoredRun
from skillbench.study.arms import ArmPair

PART_LABELS: dict[Literal["asked", "convention"], str] = {
    "asked": "what the prompts ask for",
    "convention": "the skill's conventions",
}


def compute_part_effects(table: RunTable, pair: ArmPair) -> tuple[PartEffect, ...]:
    """Return the effect on each scored kind of expectation that the reviewed tasks have.

    Each is descriptive: it is not corrected for multiplicity.
    """
    paired_tasks = table.get_paired_values(SOUNDNESS, pair)
    runs = [run for run in table.list_arm_runs(pair.arm) if run.run.task in paired_tasks]
    parts = []
    for kind in PART_LABELS:
        counts = {run.run.task: len(checks) for run in runs if (checks := _list_checks(run, kind))}
        if counts:
            measure = create_part_measure(kind)
            inference = infer_difference(
                table.design, table.compute_difference(measure, pair, counts)
            )
            parts.append(
                PartEffect(
                    kind=kind,
                    expectations=sum(counts.values()),
                    tasks=len(counts),
                    effect=build_effect(measure, inference),
                )
            )
    return tuple(parts)


def describe_parts(parts: tuple[PartEffect, ...]) -> str:
    """Return a sentence for each of `parts`, and one if there is only one kind."""
    sentences = []
    for part in parts:
        effect = part.effect
        amounts = AmountFormatter("share").fit_precision(
            effect.test_low or 0, effect.test_high or 0
        )
        control_level = amounts.format_level(effect.control_mean or 0, effect.control_range)
        arm_level = amounts.format_level(effect.arm_mean or 0, effect.arm_range)
        sentences.append(
            f"On {effect.label} ({format_count(part.expectations, 'expectation')}), the score "
            f"went from {control_level} to {arm_level} "
            f"({amounts.format_range(effect.test_low or 0, effect.test_high or 0)})."
        )
    if len(parts) == 1:
        [missing_kind] = PART_LABELS.keys() - {parts[0].kind}
        sentences.append(f"No expectation is about {PART_LABELS[missing_kind]}.")
    return " ".join(sentences)


def list_uniform_expectations(table: RunTable) -> tuple[UniformExpectation, ...]:
    """List the scored checks with one known result in all runs of a task that every arm ran."""
    results = defaultdict(list)
    arms_by_task = defaultdict(set)
    run_counts: defaultdict[str, int] = defaultdict(int)
    for run in table.list_arm_runs():
        task = run.run.task
        arms_by_task[task].add(run.run.arm)
        run_counts[task] += 1
        for name, passed in {
            c.name: c.passed for c in run.score.checks if not c.skill_only
        }.items():
            results[task, name].append(passed)
    return tuple(
        UniformExpectation(task=task, expectation=name, met=values[0])
        for (task, name), values in results.items()
        if len(arms_by_task[task]) == len(table.design.arms)
        and values[0] is not None
        and values == [values[0]] * run_counts[task]
    )


def _list_checks(run: ScoredRun, kind: str) -> list[Check]:
    return [check for check in run.score.checks if check.kind == kind]


def create_part_measure(kind: Literal["asked", "convention"]) -> Measure:
    """Return the measure of the share of a run's expectations of `kind` met."""

    def get_bounds(run: ScoredRun) -> tuple[float, float]:
        return compute_share_bounds(_list_checks(run, kind))

    label = PART_LABELS[kind]
    return Measure(
        kind, label, "share", lambda run: get_bounds(run)[0], get_bounds, (0, 1), "summary"
    )
