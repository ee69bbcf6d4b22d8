"""Detect the limitations that weaken a study's result."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

from skillbench.analysis.measures import RunTable
from skillbench.analysis.records import Caveat, Comparison
from skillbench.analysis.sentences import REHEARSAL_NOTICE, format_distinct_items
from skillbench.formatting.amounts import AmountFormatter
from skillbench.formatting.numbers import format_count
from skillbench.grading.scores import ScoredRun
from skillbench.study.selection import describe_omitted_tasks

OFFICIAL_HOST = "api.anthropic.com"
# Interleaved runs start minutes apart, even when midnight falls between them.
MAX_INTERLEAVED_INTERVAL = timedelta(hours=1)
EXPLORATORY_CAVEAT = (
    "Earlier verdicts used some of these runs, or confirmed the same version, and each new try is "
    "another chance of a false one. Confirm the final version once, on fresh runs of both arms: "
    "`skillbench run all --config confirm=NAME`, with a NAME that this study has not used."
)


def list_caveats(table: RunTable, comparisons: Sequence[Comparison]) -> tuple[Caveat, ...]:
    """List every caveat that applies to the study, in descending order of severity."""
    return (
        *_find_validity_caveats(table, comparisons),
        *_find_endpoint_and_model_caveats(table),
        *_find_completeness_caveats(table),
        *_find_adaptive_caveats(table, comparisons),
        *_find_scoring_caveats(table),
        *_find_environment_caveats(table),
        *_find_cost_caveats(table),
    )


class _AffectedRuns:
    """The runs for which `predicate` is truthy. Falsy if empty, and prints as a count by arm."""

    def __init__(self, table: RunTable, predicate: Callable[[ScoredRun], object]) -> None:
        self.runs = [run for run in table.list_arm_runs() if predicate(run)]
        self.keys = tuple((run.run.task, run.run.arm, run.run.rep) for run in self.runs)

    def __bool__(self) -> bool:
        return bool(self.runs)

    def __str__(self) -> str:
        return _format_run_counts(run.run.arm for run in self.runs)


def _format_run_counts(arm_names: Iterable[str]) -> str:
    """Format "3 runs (1 in a, 2 in b)" from `arm_names`, which has one item per run."""
    counts = Counter(arm_names)
    arm_counts = ", ".join(f"{count} in {arm}" for arm, count in sorted(counts.items()))
    return f"{format_count(counts.total(), 'run')} ({arm_counts})"


def _find_validity_caveats(table: RunTable, comparisons: Sequence[Comparison]) -> Iterator[Caveat]:
    """Yield the caveats that can invalidate a verdict.

    They cover scripted runs, failed isolation checks, scores that could not be recomputed,
    exploratory verdicts, a significant difference between identical arms, and simulated data.
    """
    if table.design.rehearsal:
        yield Caveat(kind="rehearsal", message=REHEARSAL_NOTICE)
    if contaminated := _AffectedRuns(table, lambda run: run.contamination):
        reasons = format_distinct_items(
            (f"{run.run.run_id}: {run.contamination[0]}" for run in contaminated.runs), "; "
        )
        message = f"{contaminated} failed the isolation check, which blocks a verdict. {reasons}"
        yield Caveat(kind="contaminated", message=message, runs=contaminated.keys)
    if table.scores.recorded:
        yield Caveat(
            kind="recorded_scores",
            message="These runs could not be graded again, after an upgrade or pruning. Their "
            "scores, tasks and skills are as they were at the time.",
        )
    if any(comparison.earlier_verdicts for comparison in comparisons):
        yield Caveat(kind="exploratory", message=EXPLORATORY_CAVEAT)
    for comparison in comparisons:
        if comparison.differs_by == "nothing" and comparison.verdict in ("helps", "harms"):
            yield Caveat(
                kind="a_a_differs",
                message=f"{comparison.arm} and {comparison.control} are set up alike, yet their "
                "runs differ. That is either a false alarm or a sign that something else changed "
                "between runs.",
            )
    if tasks := table.design.simulated_data:
        message = f"{', '.join(tasks)} ran on a simulated stand-in for the real data."
        yield Caveat(kind="simulated_data", message=message)


def _find_endpoint_and_model_caveats(table: RunTable) -> Iterator[Caveat]:
    """Yield caveats for runs that bypassed `OFFICIAL_HOST`, or got a model they did not request.

    The host is not checked in a rehearsal, whose runs are scripted.
    """
    relayed = _AffectedRuns(table, lambda run: _get_endpoint_host(run) != OFFICIAL_HOST)
    if relayed and not table.design.rehearsal:
        hosts = format_distinct_items(map(_get_endpoint_host, relayed.runs))
        message = (
            f"{relayed} went to {hosts}, not {OFFICIAL_HOST}, so nothing here shows what answered "
            "them."
        )
        yield Caveat(kind="other_endpoint", message=message, runs=relayed.keys)

    requested_models = {arm.name: arm.model for arm in table.design.arms}

    def list_model_mismatches(run: ScoredRun) -> list[str]:
        requested_model = requested_models[run.run.arm]
        return [
            f"{served_model} for {requested_model}"
            for served_model in run.run.attempt.models
            if not _is_requested_model(served_model, requested_model)
        ]

    if mismatched := _AffectedRuns(table, list_model_mismatches):
        models = format_distinct_items(
            mismatch for run in mismatched.runs for mismatch in list_model_mismatches(run)
        )
        message = f"In {mismatched} the API served another model than was asked for: {models}."
        yield Caveat(kind="other_model", message=message, runs=mismatched.keys)


def _get_endpoint_host(run: ScoredRun) -> str:
    """Return the host name of the run's API endpoint, or `OFFICIAL_HOST` if none is recorded."""
    endpoint = run.run.attempt.endpoint
    return urlsplit(endpoint if "//" in endpoint else f"//{endpoint}").hostname or OFFICIAL_HOST


def _is_requested_model(served_model: str, requested_model: str) -> bool:
    """Return whether `served_model` satisfies `requested_model`.

    An alias such as `sonnet` matches its whole family, and a full name its dated snapshots.
    """
    requested_model = requested_model.partition("[")[0]
    if requested_model.isalpha():
        return requested_model in served_model.split("-")
    name, _, date = served_model.rpartition("-")
    is_snapshot = name == requested_model and len(date) == len("YYYYMMDD")
    return served_model == requested_model or is_snapshot


def _find_completeness_caveats(table: RunTable) -> Iterator[Caveat]:
    """Yield caveats for what was left out, unfinished or redone, and for an early stop."""
    scores = table.scores
    design = table.design
    for sentence in describe_omitted_tasks(design.omitted):
        yield Caveat(kind="omitted_tasks", message=sentence)
    if design.unsampled_count:
        task_count = len(design.tasks) + len(design.skipped)
        yield Caveat(
            kind="sampled_tasks",
            message=f"These are a seeded random sample of {task_count:,} of the "
            f"{task_count + design.unsampled_count:,} tasks.",
        )
    if unavailable := [
        f"{task}: \u201c{expectation}\u201d ({reason.rstrip('.') or 'no reason given'})"
        for task, reasons in design.unavailable.items()
        for expectation, reason in reasons.items()
    ]:
        yield Caveat(
            kind="unavailable_expectations",
            message=f"Not scored, as they cannot be done or seen here: "
            f"{format_count(len(unavailable), 'expectation')}. "
            f"{format_distinct_items(unavailable, '; ')}.",
        )
    if waiting := _AffectedRuns(table, lambda run: run.run.attempt.ends_on_question):
        message = (
            f"{waiting} still ended on a question after the simulated user's last reply. What they "
            "left was scored. `max_user_replies` allows more replies."
        )
        yield Caveat(kind="open_questions", message=message, runs=waiting.keys)
    if scores.missing:
        run_counts = _format_run_counts(run.arm for run in scores.missing)
        yield Caveat(
            kind="missing_runs",
            message=f"There is no result for {run_counts}. A verdict is given only if no result of "
            "theirs could change it.",
            runs=tuple(sorted((run.task, run.arm, run.rep) for run in scores.missing)),
        )
    if redone := _AffectedRuns(table, lambda run: run.run.redo_count):
        run_ids = format_distinct_items(str(run.run.run_id) for run in redone.runs)
        message = (
            f"An earlier attempt was set aside, and the run redone, for {redone}: {run_ids}. "
            "Redoing runs for their scores biases the result."
        )
        gate_task = next(iter(design.tasks))
        if any(task == gate_task and rep == 0 for task, _, rep in redone.keys):
            message += " A run of the validation gate was among those redone."
        yield Caveat(kind="redone_runs", message=message, runs=redone.keys)
    if design.stop_early and scores.blocks < design.reps:
        yield Caveat(
            kind="early_stop",
            message=f"The study stopped after {scores.blocks} of at most {design.reps} reps. The "
            "overall p-values and intervals allow for that, but an estimate taken at an early stop "
            "tends to overstate the effect.",
        )


def _find_adaptive_caveats(table: RunTable, comparisons: Sequence[Comparison]) -> Iterator[Caveat]:
    """Yield a caveat if `adaptive_reps` left a task with one rep, with the unbiased estimates."""
    tied_tasks = set(table.list_tied_tasks())
    if not tied_tasks:
        return
    sentences = [
        f"{len(tied_tasks):,} of {len(table.design.tasks):,} tasks tied in the first rep, and were "
        "not repeated. They count as no change, so the estimate misses any effect on them. "
        "Means weigh every task the same, but counts of runs lean to the repeated tasks."
    ]
    for comparison in comparisons:
        if effect := comparison.first_round:
            amounts = AmountFormatter(effect.unit).fit_precision(effect.delta or 0)
            sentences.append(
                f"The first rep alone, which is unbiased but noisier, gives {comparison.arm} "
                f"{amounts.format_amount(effect.delta or 0)}."
            )
    runs = _AffectedRuns(table, lambda run: run.run.task in tied_tasks)
    yield Caveat(kind="adaptive_reps", message=" ".join(sentences), runs=runs.keys)


def _find_scoring_caveats(table: RunTable) -> Iterator[Caveat]:
    """Yield caveats for runs without a judge reply and for answers that were not fully checked."""
    if unjudged := _AffectedRuns(table, lambda run: run.judge_error):
        errors = format_distinct_items((run.judge_error or "" for run in unjudged.runs), "; ")
        message = (
            f"The judge gave no reply for {unjudged}, so their scores are provisional, and a "
            "verdict is given only if no reply could change it. The next invocation asks again. "
            f"{errors}"
        )
        yield Caveat(kind="judge_fallback", message=message, runs=unjudged.keys)
    unchecked = _AffectedRuns(table, lambda run: run.score.unchecked or run.score.sound is None)
    if unchecked:
        message = (
            f"The grader could not check all of the answer in {unchecked}. An unverified answer "
            "never counts as sound, and a verdict is given only if it holds either way."
        )
        yield Caveat(kind="unchecked_answers", message=message, runs=unchecked.keys)


def _find_environment_caveats(table: RunTable) -> Iterator[Caveat]:
    """Yield caveats for unsandboxed runs, and for differing dates or versions."""
    if unsandboxed := _AffectedRuns(table, lambda run: not run.run.attempt.sandboxed):
        message = (
            f"{unsandboxed} ran without a sandbox, and could have read files not meant for them."
        )
        yield Caveat(kind="unsandboxed", message=message, runs=unsandboxed.keys)
    yield from _find_date_caveats(table)
    versions_by_program: dict[str, set[str]] = {}
    for run in table.list_arm_runs():
        for program, version in run.run.attempt.versions.items():
            versions_by_program.setdefault(program, set()).add(version)
    if mismatches := [
        f"{program} {' and '.join(sorted(versions))}"
        for program, versions in sorted(versions_by_program.items())
        if len(versions) > 1
    ]:
        programs = format_distinct_items(mismatches)
        message = f"The runs did not all use the same software: {programs}."
        yield Caveat(kind="different_versions", message=message)


def _find_cost_caveats(table: RunTable) -> Iterator[Caveat]:
    """Yield caveats for runs without a standalone cost, and for runs with an incomplete reply."""
    if affected := _AffectedRuns(table, lambda run: run.run.attempt.standalone_cost_usd is None):
        message = (
            f"No standalone cost was recorded for {affected}, so all costs here are "
            "charges. They depend on the order of the runs, which share the API's prompt cache, "
            "and can make a long skill look cheaper than it is."
        )
        yield Caveat(kind="order_dependent_costs", message=message, runs=affected.keys)
    if inexact := _AffectedRuns(table, lambda run: not run.run.attempt.cost_known):
        message = f"A reply broke off in {inexact}, and is charged the most it could have cost."
        if table.has_standalone_costs:
            message += " The compared cost leaves it out, unless the run's own limit cut it short."
        yield Caveat(kind="unknown_costs", message=message, runs=inexact.keys)


def _find_date_caveats(table: RunTable) -> Iterator[Caveat]:
    """Yield a caveat for each pair of arms whose runs were not interleaved.

    That is when two runs with the same task and rep started on different UTC dates, and more than
    `MAX_INTERLEAVED_INTERVAL` apart.
    """
    for pair in table.design.pairs:
        control_starts = _get_start_times(table, pair.control)
        arm_starts = _get_start_times(table, pair.arm)
        separated_count = sum(
            control_starts[key].date() != arm_starts[key].date()
            and abs(control_starts[key] - arm_starts[key]) > MAX_INTERLEAVED_INTERVAL
            for key in control_starts.keys() & arm_starts.keys()
        )
        if separated_count:
            yield Caveat(
                kind="different_days",
                message=f"{pair.control} ({_format_date_range(control_starts.values())}) and "
                f"{pair.arm} ({_format_date_range(arm_starts.values())}) were run on different "
                f"days in {format_count(separated_count, 'pair')} of runs. Those were not "
                "interleaved, so a change in the service between the days would look like an "
                "effect.",
            )


def _get_start_times(table: RunTable, arm: str) -> dict[tuple[str, int], datetime]:
    """Return the UTC start time of each run of `arm`, by task and rep."""
    records = (run.run for run in table.list_arm_runs(arm))
    return {(run.task, run.rep): run.attempt.started.astimezone(UTC) for run in records}


def _format_date_range(times: Iterable[datetime]) -> str:
    """Format the dates of `times` as "FIRST to LAST", or as one date if they are all equal."""
    dates = sorted({str(time.date()) for time in times})
    return dates[0] if len(dates) == 1 else f"{dates[0]} to {dates[-1]}"
