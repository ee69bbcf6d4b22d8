"""Compare two arms, and build the JSON result of `skillbench compare`."""

from collections.abc import Collection
from dataclasses import asdict
from statistics import fmean, stdev
from typing import Any

from skillbench.compare.answer import create_formatter, list_verdict_sentences
from skillbench.compare.arms import ArmScores
from skillbench.compare.differences import check_same_questions, list_differences
from skillbench.compare.notes import list_exclusion_notes, list_method_notes, list_missing_run_notes
from skillbench.compare.options import ComparisonOptions, resolve_score_properties
from skillbench.compare.quoting import quote_names, quote_value
from skillbench.errors import UserError
from skillbench.stats import (
    IncompleteDifference,
    UnknownScore,
    compute_bootstrap_interval,
    infer,
    run_mcnemar_test,
)
from skillbench.stats.missing import list_available_scores

MISSING_SCORE = UnknownScore()

type PairedScores = tuple[list[Any], list[Any]]
"""One task's scores in arm A and in arm B. Each is a float or `MISSING_SCORE`."""


def compare_arms(
    arm_a: ArmScores,
    arm_b: ArmScores,
    manifest_ids: Collection[str] | None,
    options: ComparisonOptions,
) -> dict[str, Any]:
    """Compare `arm_b` against `arm_a`, and return the JSON result: evalkit's keys and the verdict.

    `manifest_ids`, unless None, are the task ids that both arms must have. Raise UserError if the
    task ids or questions do not match, no task has a score in both arms, the score's direction is
    ambiguous, or the scores violate `options.scale`, `options.max_reps` or `options.allow_graded`.
    """
    check_same_questions(arm_a, arm_b)
    paired_scores = _pair_scores(arm_a, arm_b, manifest_ids)
    is_binary, scale, lower_is_better = resolve_score_properties(arm_a, arm_b, options)
    is_adaptive = options.is_adaptive or arm_a.source.is_adaptive
    if is_adaptive and any(len(a) != len(b) for a, b in paired_scores):
        raise UserError("With adaptive reps, both arms must have the same reps of each task.")
    difference = IncompleteDifference(
        paired_scores, scale, lower_is_better=lower_is_better, is_adaptive=is_adaptive
    )
    tasks = difference.tasks
    margin = options.margin
    missing_counts = [
        sum(score is MISSING_SCORE for task in paired_scores for score in task[arm_index])
        for arm_index in (0, 1)
    ]
    [result] = infer([difference], options.alpha, max_reps=options.max_reps)
    [new_tasks_result] = infer(
        [difference.generalize_to_new_tasks()], options.alpha, max_reps=options.max_reps
    )
    is_robust = result.is_verdict_robust(margin)
    formatter = create_formatter(is_binary, scale, lower_is_better=lower_is_better)
    sentences = list_verdict_sentences(formatter, result, margin)

    mcnemar = None
    if is_binary and not difference.has_repeats:
        mcnemar = run_mcnemar_test(((a == 1, b == 1) for (a,), (b,) in tasks), options.alpha)
    task_deltas = [fmean(scores_b) - fmean(scores_a) for scores_a, scores_b in tasks]
    bootstrap = compute_bootstrap_interval(
        task_deltas, options.resample_count, options.seed, options.alpha
    )
    rep_names = arm_a.rep_names if arm_a.rep_names == arm_b.rep_names else None
    rep_summaries = [] if any(missing_counts) else _summarize_reps(paired_scores, rep_names)
    rep_deltas = [summary["delta"] for summary in rep_summaries]
    mean_a, mean_b = difference.means
    return {
        "notice": arm_a.notice,
        "a": arm_a.name,
        "b": arm_b.name,
        "verdict": result.verdict(margin) if is_robust else "cannot_tell",
        "provisional": not is_robust,
        "meets": result.list_satisfied_verdicts(margin) if is_robust else (),
        "answer": sentences,
        "sentence": " ".join(sentences),
        "worst_case_sentence": formatter.describe_worst_case(result, margin),
        "new_tasks_sentence": formatter.describe_new_tasks(new_tasks_result),
        "win_chance": difference.win_probability,
        "scale": scale,
        "lower_is_better": lower_is_better,
        "missing": dict(zip("ab", missing_counts, strict=True)),
        "not_compared": arm_a.other_arm_run_counts | arm_b.other_arm_run_counts,
        "differences": list_differences(arm_a, arm_b),
        "delta": difference.delta,
        "on_these_tasks": result.to_dict(),
        "on_new_tasks": new_tasks_result.to_dict(),
        "alpha": options.alpha,
        "margin": margin,
        "n_tasks": len(tasks),
        "n_runs": sum(len(scores_a) + len(scores_b) for scores_a, scores_b in tasks),
        "rate_a": mean_a,
        "rate_b": mean_b,
        "mcnemar": asdict(mcnemar) if mcnemar else None,
        "bootstrap": asdict(bootstrap),
        "per_seed": rep_summaries,
        "seed_mean_delta": fmean(rep_deltas) if rep_deltas else None,
        "seed_sd_delta": stdev(rep_deltas) if rep_deltas else None,
        "notes": [
            *list_exclusion_notes(arm_a, arm_b, missing_counts),
            *list_method_notes(arm_a, arm_b, difference, is_binary, options),
        ],
        "refused": False,
        "refuse_reason": None,
    }


def build_refusal_result(reason: str) -> dict[str, Any]:
    """Build the JSON result for input that was rejected because of `reason`.

    It has the main keys of a normal result, for scripts that read them without checking `refused`.
    """
    null_keys = (
        *("verdict", "delta", "on_these_tasks", "on_new_tasks", "n_tasks", "rate_a", "rate_b"),
        *("mcnemar", "bootstrap", "seed_mean_delta", "seed_sd_delta"),
    )
    refusal = {"refused": True, "refuse_reason": reason, "per_seed": [], "notes": []}
    return refusal | dict.fromkeys(null_keys)


def _pair_scores(
    arm_a: ArmScores, arm_b: ArmScores, manifest_ids: Collection[str] | None
) -> list[PairedScores]:
    """Return (A's scores, B's scores) for each task, in arbitrary task order.

    A missing score, or a run that an interrupted evaluation did not reach, is `MISSING_SCORE`.
    Raise UserError if the arms' task ids differ from each other or from `manifest_ids`, or no task
    has a score in both arms.
    """
    paired_scores = []
    for task in _resolve_task_ids(arm_a, arm_b, manifest_ids):
        raw_a = arm_a.scores.get(task, [])
        raw_b = arm_b.scores.get(task, [])
        run_count = max(len(raw_a), len(raw_b))
        paired_scores.append(
            (
                _mark_and_pad_missing_scores(raw_a, arm_a, run_count),
                _mark_and_pad_missing_scores(raw_b, arm_b, run_count),
            )
        )
    if not any(list_available_scores(a) and list_available_scores(b) for a, b in paired_scores):
        notes = list_missing_run_notes(
            arm_a, arm_b, [arm.error_counts.total() for arm in (arm_a, arm_b)]
        )
        raise UserError(" ".join(["No task has a score in both arms.", *notes]))
    return paired_scores


def _mark_and_pad_missing_scores(
    scores: list[float | None], arm: ArmScores, min_run_count: int
) -> list[Any]:
    """Return a copy of `scores`, one task's scores in `arm`, with `MISSING_SCORE` for each None.

    If the evaluation of `arm` was interrupted, pad the copy with `MISSING_SCORE` to the larger of
    its planned rep count and `min_run_count`.
    """
    marked_scores = [MISSING_SCORE if score is None else score for score in scores]
    if planned_count := arm.source.interrupted_rep_count:
        marked_scores += [MISSING_SCORE] * (max(planned_count, min_run_count) - len(scores))
    return marked_scores


def _resolve_task_ids(
    arm_a: ArmScores, arm_b: ArmScores, manifest_ids: Collection[str] | None
) -> set[str]:
    """Return the task ids to compare: `manifest_ids`, or else those of an uninterrupted arm.

    If both arms were interrupted, use their union. Raise UserError if an arm has an extra task, or
    lacks a task without having been interrupted.
    """
    if manifest_ids:
        task_ids = set(manifest_ids)
    elif not arm_a.source.interrupted_rep_count:
        task_ids = set(arm_a.scores)
    elif not arm_b.source.interrupted_rep_count:
        task_ids = set(arm_b.scores)
    else:
        task_ids = arm_a.scores.keys() | arm_b.scores.keys()
    for arm, other_arm in ((arm_a, arm_b), (arm_b, arm_a)):
        mismatches = []
        if not arm.source.interrupted_rep_count and (absent_ids := task_ids - arm.scores.keys()):
            mismatches.append(f"lacks {quote_names(absent_ids)}")
        if extra_ids := arm.scores.keys() - task_ids:
            mismatches.append(f"adds {quote_names(extra_ids)}")
        if mismatches:
            reference = "the manifest" if manifest_ids else quote_value(other_arm.name)
            raise UserError(
                f"The task ids of {quote_value(arm.name)} do not match those of {reference}: it "
                f"{', and '.join(mismatches)}. Both arms must have the same tasks."
            )
    return task_ids


def _summarize_reps(
    paired_scores: list[PairedScores], rep_names: list[int | str] | None
) -> list[dict[str, Any]]:
    """Return evalkit's `per_seed`: for each rep, each arm's mean over tasks, and B minus A.

    `rep_names` labels the reps in order; if it is None, they are numbered from 0. Return an empty
    list unless every task and arm has the same rep count, of at least two.
    """
    rep_counts = {len(scores) for task in paired_scores for scores in task}
    if len(rep_counts) > 1 or rep_counts == {1}:
        return []
    [rep_count] = rep_counts
    means_a, means_b = (
        map(fmean, zip(*arm_scores, strict=True)) for arm_scores in zip(*paired_scores, strict=True)
    )
    return [
        {"seed": rep, "rate_a": mean_a, "rate_b": mean_b, "delta": mean_b - mean_a}
        for rep, mean_a, mean_b in zip(rep_names or range(rep_count), means_a, means_b, strict=True)
    ]
