"""Build `verdict.json`: each comparison's verdict, each arm's summary, and the caveats."""

from collections import Counter
from collections.abc import Mapping
from datetime import UTC, datetime
from math import fsum
from pathlib import Path
from statistics import fmean

from skillbench.analysis import sentences
from skillbench.analysis.answer import NO_NEW_TASKS_SENTENCE, AnswerBuilder
from skillbench.analysis.caveats import list_caveats
from skillbench.analysis.cost_sentences import describe_resource, list_cost_sentences
from skillbench.analysis.decisions import Decision, decide_verdicts, is_control_at_ceiling
from skillbench.analysis.effects import (
    build_effect,
    compute_task_effect,
    estimate_proportion,
    infer_difference,
    infer_family,
)
from skillbench.analysis.expectations import (
    compute_part_effects,
    describe_parts,
    list_uniform_expectations,
)
from skillbench.analysis.measures import SOUNDNESS, RunTable
from skillbench.analysis.next_step import describe_next_step
from skillbench.analysis.records import (
    Analysis,
    ArmResult,
    Comparison,
    InferenceSummary,
)
from skillbench.analysis.resources import compute_effect_per_sound_answer
from skillbench.analysis.robustness import compute_effect_recovery, compute_missing_bounds
from skillbench.analysis.skill_effects import compute_skill_effects
from skillbench.analysis.subjects import create_formatter
from skillbench.analysis.triggers import summarize_triggers
from skillbench.formatting.numbers import format_count
from skillbench.formatting.qualifiers import append_qualifiers, qualify_sentence
from skillbench.graders.records import QUALITY
from skillbench.grading.scores import ArmSummary, Scores
from skillbench.stats import Inference
from skillbench.store import verdicts
from skillbench.study.arms import ArmPair


def analyze_and_record(scores: Scores, store_directory: Path) -> Analysis:
    """Analyze `scores`, and add the resulting verdicts to those in `store_directory`.

    A comparison that reuses the runs of an earlier stored verdict is marked exploratory. An
    exact repeat of a stored verdict is neither stored again nor counted as a new one.
    """
    table = RunTable(scores)
    history = verdicts.load_verdicts(store_directory)
    now = datetime.now(UTC)
    new_verdicts = {
        pair: _build_stored_verdict(table, pair, now)
        for pair in scores.design.pairs
        if not table.list_blocking_reasons(pair)
    }
    earlier_verdict_counts = {
        pair: verdicts.count_earlier_verdicts(verdict, history)
        for pair, verdict in new_verdicts.items()
    }
    analysis = analyze_scores(scores, earlier_verdict_counts)
    for pair, comparison in zip(scores.design.pairs, analysis.comparisons, strict=True):
        verdict = new_verdicts.get(pair)
        # If every score is unknown, the analysis revealed nothing that a retry could exploit.
        if verdict and {*verdict.control.values(), *verdict.arm.values()} != {None}:
            verdict = verdict.model_copy(update={"sentence": comparison.sentence})
            verdicts.save_verdict(store_directory, verdict)
    return analysis


def analyze_scores(
    scores: Scores, earlier_verdict_counts: Mapping[ArmPair, int] | None = None
) -> Analysis:
    """Compute the verdicts, arm summaries and caveats for `scores`, without accessing any file.

    A pair with a positive count in `earlier_verdict_counts` is marked exploratory.
    """
    design = scores.design
    table = RunTable(scores)
    decisions = decide_verdicts(table)
    criteria = [measure for measure in table.measures.values() if measure.role == "criterion"]
    criterion_differences = {
        (pair, criterion.name): table.compute_difference(criterion, pair)
        for pair in decisions
        for criterion in criteria
    }
    inferences = infer_family(design, criterion_differences, len(design.pairs) * len(criteria))
    comparisons = tuple(
        _build_comparison(
            table,
            pair,
            decisions[pair],
            {criterion.name: inferences[pair, criterion.name] for criterion in criteria},
            (earlier_verdict_counts or {}).get(pair, 0),
        )
        if pair in decisions
        else _build_blocked_comparison(table, pair)
        for pair in design.pairs
    )
    return Analysis(
        rehearsal=design.rehearsal,
        notice=sentences.get_rehearsal_notice(design),
        outcome=design.outcome,
        outcome_label=table.outcome.label,
        decided_by="cost" if table.outcome.lower_is_better else "answers",
        cost_basis="standalone" if table.has_standalone_costs else "charged",
        alpha=design.alpha,
        margin=table.margin,
        skipped_tasks=design.skipped,
        comparisons=comparisons,
        arms=tuple(_summarize_arm(table, arm) for arm in design.arms),
        caveats=list_caveats(table, comparisons),
        uniform_expectations=list_uniform_expectations(table),
        method=sentences.describe_method(design),
        appropriateness_by=sentences.describe_judge(scores),
    )


def _build_stored_verdict(table: RunTable, pair: ArmPair, now: datetime) -> verdicts.StoredVerdict:
    """Build the record of the design and runs that the verdict on `pair` uses, dated `now`.

    The record is not saved. A run whose outcome is known only within bounds is recorded as None.
    """
    design = table.design
    outcome = table.outcome
    # Not keyed by attempt directory, because merging two stores may renumber those.
    control_values, arm_values = (
        {
            f"{run.run.key}/{run.run.rep}/{run.run.attempt.started.timestamp()}": (
                None if outcome.get_bounds(run) else outcome.get_value(run)
            )
            for run in table.list_arm_runs(arm_name)
        }
        for arm_name in (pair.control, pair.arm)
    )
    return verdicts.StoredVerdict(
        created_at=now,
        design_digest=design.compute_design_digest(),
        comparison_count=len(design.pairs),
        confirmation_digest=design.compute_confirmation_digest(pair),
        control=control_values,
        arm=arm_values,
    )


def _build_comparison(
    table: RunTable,
    pair: ArmPair,
    decision: Decision,
    criterion_inferences: dict[str, Inference],
    earlier_verdict_count: int,
) -> Comparison:
    """Build the full record for `pair` from `decision`, its verdict on the outcome.

    `criterion_inferences` holds the Holm-corrected tests by criterion name; all other measures are
    tested here, without that correction. A positive `earlier_verdict_count` marks the sentences as
    exploratory.
    """
    design = table.design
    outcome = table.outcome
    difference = decision.inference.difference
    inferences = criterion_inferences | {outcome.name: decision.inference}
    for name, measure in table.measures.items():
        if name not in inferences:
            inferences[name] = infer_difference(design, table.compute_difference(measure, pair))
    effects = {
        name: build_effect(measure, inferences[name]) for name, measure in table.measures.items()
    }
    sound_answer_effects = {
        resource.name: compute_effect_per_sound_answer(table, resource, pair)
        for resource in table.resources
    }

    builder = AnswerBuilder(table, pair, decision)
    is_exploratory = earlier_verdict_count > 0

    def join_and_qualify(*texts: str) -> str:
        return qualify_sentence(
            " ".join(texts),
            is_rehearsal=design.rehearsal,
            earlier_verdict_count=earlier_verdict_count,
            name=builder.formatter.subject,
        )

    for resource in table.resources:
        effect = effects[resource.name]
        sentence = describe_resource(resource, effect, sound_answer_effects[resource.name])
        effects[resource.name] = effect.model_copy(update={"sentence": join_and_qualify(sentence)})
    verdict_sentences = builder.list_verdict_sentences()
    if outcome.lower_is_better:
        other_sentences = builder.list_quality_sentences(inferences[QUALITY])
        answers_sentences, cost_sentences = other_sentences, verdict_sentences
    else:
        other_sentences = list_cost_sentences(table, pair, effects)
        answers_sentences, cost_sentences = verdict_sentences, other_sentences
    style_sentence = builder.describe_style_only_gain(inferences[QUALITY])
    headline = append_qualifiers(
        verdict_sentences[0], is_rehearsal=design.rehearsal, is_exploratory=is_exploratory
    )
    answer = (headline, *verdict_sentences[1:], style_sentence, *other_sentences)
    primary = effects[outcome.name]
    if decision.has_confounded_saving:
        # The saving is not a verdict, and an interval that excludes 0 would say that it is.
        primary = primary.model_copy(update={"test_high": 0.0})
    first_round = None
    if design.adaptive_reps and not difference.unknown_count:
        first_round = build_effect(outcome, infer_difference(design, difference.first_round))
    parts = compute_part_effects(table, pair)
    return Comparison(
        control=pair.control,
        arm=pair.arm,
        differs_by=pair.differs_by,
        verdict=decision.verdict,
        meets=decision.satisfied_verdicts,
        provisional=decision.is_provisional,
        earlier_verdicts=earlier_verdict_count,
        answer=tuple(filter(None, answer)),
        next_step=describe_next_step(table, pair, decision, is_exploratory=is_exploratory),
        worst_case_sentence=builder.describe_worst_case(),
        sentence=join_and_qualify(*verdict_sentences),
        answers_sentence=join_and_qualify(*answers_sentences),
        cost_sentence=join_and_qualify(*cost_sentences),
        new_tasks_sentence=join_and_qualify(builder.describe_generalization()),
        at_ceiling=is_control_at_ceiling(inferences[table.answer_measure.name]),
        delta=difference.delta,
        win_chance=difference.win_probability,
        on_these_tasks=InferenceSummary(
            **primary.model_dump(include=set(InferenceSummary.model_fields))
        ),
        on_new_tasks=InferenceSummary(**decision.new_tasks_inference.to_dict()),
        first_round=first_round,
        tied_tasks=tuple(table.list_tied_tasks()),
        n_tasks=len(difference.tasks),
        n_runs=sum(len(control) + len(arm) for control, arm in difference.tasks),
        primary=primary,
        secondary=tuple(
            effects[name]
            for name, measure in table.measures.items()
            if measure.role not in ("criterion", "resource") and name != outcome.name
        ),
        criteria=tuple(
            build_effect(table.measures[name], inference)
            for name, inference in criterion_inferences.items()
        ),
        resources=tuple(effects[resource.name] for resource in table.resources),
        per_sound=tuple(filter(None, sound_answer_effects.values())),
        tasks=tuple(compute_task_effect(table, outcome, pair, task) for task in design.tasks),
        skills=compute_skill_effects(table, pair),
        parts=parts,
        parts_sentence=join_and_qualify(describe_parts(parts)) if parts else None,
        only_style=style_sentence is not None,
        style_sentence=style_sentence and join_and_qualify(style_sentence),
        missing=compute_missing_bounds(table, decision.inference),
        recovery=compute_effect_recovery(table, pair, inferences[SOUNDNESS.name]),
    )


def _build_blocked_comparison(table: RunTable, pair: ArmPair) -> Comparison:
    """Build the record for a `pair` that cannot be compared: the reasons, and no effects."""
    is_rehearsal = table.design.rehearsal
    reasons = table.list_blocking_reasons(pair)
    formatter = create_formatter(table.design, pair, table.outcome)
    if table.list_contamination(pair):
        runs = table.list_arm_runs(pair.control, pair.arm)
        failed_runs = format_count(sum(bool(run.contamination) for run in runs), "run")
        headline = formatter.describe_no_verdict(f"{failed_runs} failed the isolation check")
        details = [f"{reason.rstrip('.')}." for reason in reasons[:1]]
    else:
        headline, details = formatter.describe_no_verdict(reasons[0]), []
    sentence = qualify_sentence(
        " ".join([headline, *details]), is_rehearsal=is_rehearsal, name=formatter.subject
    )
    headline = append_qualifiers(headline, is_rehearsal=is_rehearsal, is_exploratory=False)
    return Comparison(
        control=pair.control,
        arm=pair.arm,
        differs_by=pair.differs_by,
        verdict="cannot_tell",
        answer=(headline, *details),
        next_step=describe_next_step(table, pair, None),
        sentence=sentence,
        answers_sentence=sentence,
        cost_sentence=sentence,
        new_tasks_sentence=qualify_sentence(NO_NEW_TASKS_SENTENCE, is_rehearsal=is_rehearsal),
        blocked=reasons,
    )


def _summarize_arm(table: RunTable, arm: ArmSummary) -> ArmResult:
    """Compute the counts, means and costs of all runs of `arm`, even on tasks that others lack.

    The mean of a measure is the unweighted mean of its per-task means.
    """
    runs = table.list_arm_runs(arm.name)
    tasks = {run.run.task for run in runs}
    attempts = [run.run.attempt for run in runs]
    sound_count = sum(run.score.sound is True for run in runs)
    triggered_count = sum(bool(attempt.skills_loaded) for attempt in attempts)
    usage_per_sound_answer = {
        resource.name: fsum(map(resource.get_value, runs)) / sound_count
        for resource in table.resources
        if sound_count
    }
    alpha = table.design.alpha
    triggers = summarize_triggers(table, arm.name)

    return ArmResult(
        name=arm.name,
        runs=len(runs),
        missing=sum(run.arm == arm.name for run in table.scores.missing),
        means={
            name: fmean([fmean(table.get_values(measure, task, arm.name)) for task in tasks])
            for name, measure in table.measures.items()
            if tasks
        },
        mean_ranges={
            name: mean_range
            for name, measure in table.measures.items()
            if (mean_range := table.compute_mean_range(measure, tasks, arm.name))
        },
        unknown_sound=sum(run.score.sound is None for run in runs),
        sound=estimate_proportion(sound_count, len(runs), alpha),
        cost_usd=fsum(attempt.cost_usd for attempt in attempts),
        cost_per_sound_usd=usage_per_sound_answer.get(table.cost.name),
        per_sound=usage_per_sound_answer,
        outcomes=dict(sorted(Counter(attempt.outcome for attempt in attempts).items())),
        unchecked=sum(bool(run.score.unchecked) for run in runs),
        triggered=estimate_proportion(triggered_count, len(runs), alpha)
        if arm.native and not triggers
        else None,
        triggers=triggers,
    )
