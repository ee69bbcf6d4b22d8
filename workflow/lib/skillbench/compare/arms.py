"""Select the requested arms from the runs of an input file, independently of its format."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from skillbench.compare.quoting import quote_names, quote_value
from skillbench.compare.scores import ScoreParser, create_score_parser
from skillbench.errors import UserError

MAX_FILE_BYTES = 100_000_000
# The total over both arms. This many runs fit in 2 GB, for any distribution over tasks.
MAX_RUN_COUNT = 1_000_000
# Characters that a typo or an export can leave before or after an arm name.
STRAY_CHARACTERS = " .,;:'\"`*\N{ZERO WIDTH SPACE}\N{ZERO WIDTH NO-BREAK SPACE}"
REPLAYED_ERROR = "reply replayed from a cache"


class ColumnNames(NamedTuple):
    """The columns or dotted fields that the user specified. None selects the format's default."""

    task: str | None = None
    arm: str | None = None
    rep: str | None = None
    score: str | None = None


class RunContext(NamedTuple):
    """What an evaluation tool recorded about a run's input and configuration."""

    question: str = ""
    """If non-empty, a text that must be the same in all runs of the task, such as its prompt."""
    settings: Mapping[str, object] = {}
    """JSON values that could affect the score. The result names those that differ between arms."""


class InputRun(NamedTuple):
    """One run as an input file records it, with its score still unparsed."""

    location: str
    """Where the run is in the file, for error messages: "line 3"."""
    task: str
    arm: str
    rep: str | None
    score: object
    error: str = ""
    """If non-empty, the reason why the score is treated as missing."""
    notice: str = ""
    """Text to show with any result that uses this run."""
    context: RunContext | None = None


@dataclass
class RunSource:
    """The runs of an input file or directory, and what its format implies about them."""

    path: Path
    runs: Iterable[InputRun] = ()
    allows_graded: bool = False
    """Whether non-binary scores are normal in this format, and need no `--allow-graded`."""
    interrupted_rep_count: int = 0
    """If the evaluation was interrupted, the minimum reps planned per task. Otherwise 0."""
    default_decimal_separator: str | None = "."
    """The separator to assume if the scores are ambiguous. None rejects ambiguous scores."""
    default_arm: str = ""
    """The arm to select when the path is passed as `--a` or `--b`."""
    note: str = ""
    is_adaptive: bool = False
    """Whether only the tasks whose first scores differed were repeated."""


@dataclass
class ArmScores:
    """The parsed scores of one arm."""

    name: str
    source: RunSource
    scores: dict[str, list[float | None]]
    """Each task's scores in rep order, with None for a missing score."""
    rep_names: list[int | str] | None = None
    """The rep names in order, if every task has the same ones."""
    error_counts: Counter[str] = field(default_factory=Counter)
    other_arm_run_counts: dict[str, int] = field(default_factory=dict)
    """The run count of each arm in the source that is not compared."""
    notice: str = ""
    contexts: dict[str, list[RunContext]] = field(default_factory=dict)
    """The contexts of each task's runs, if the format records any."""


def normalize_name(name: str) -> str:
    """Strip, NFKC-normalize and case-fold `name`, for matching."""
    return normalize("NFKC", name.strip()).casefold()


def select_arms(source: RunSource, arm_names: Sequence[str] = ()) -> list[ArmScores]:
    """Return the scores of each of `arm_names`, in order, consuming `source.runs`.

    If `arm_names` is empty, return `source.default_arm`, or else the only arm, named after the
    path. Names match case-insensitively unless they differ only in case. Raise UserError if an arm
    is absent or ambiguous, a run is invalid, or the arms have more than `MAX_RUN_COUNT` runs.
    """
    path = source.path
    requested_names = arm_names or [source.default_arm]
    has_names = any(requested_names)
    # Matching ignores letter case, unless that is the only difference between the requested names.
    can_ignore_case = len(set(map(normalize_name, requested_names))) == len(requested_names)
    get_key = cache(normalize_name if can_ignore_case else str)
    selected_runs: dict[str, list[InputRun]] = {get_key(name): [] for name in requested_names}
    run_counts: Counter[str] = Counter()
    for run in source.runs:
        run_counts[run.arm] += 1
        key = get_key(run.arm) if has_names else ""
        if key in selected_runs:
            selected_runs[key].append(run)
        elif (key := key.strip(STRAY_CHARACTERS)) in selected_runs:
            # `old.` may or may not be `old`, so the run is missing and the verdict covers both.
            error = f"condition {quote_value(run.arm)}"
            selected_runs[key].append(run._replace(rep=None, error=error))
        if sum(map(len, selected_runs.values())) > MAX_RUN_COUNT:
            raise UserError(
                f"{path}: the run count of the compared arms exceeds the limit of "
                f"{MAX_RUN_COUNT:,}."
            )
    if not run_counts:
        raise UserError(f"{path}: the file contains no rows of results.")
    if any(
        get_key(name) not in map(get_key, run_counts) if name else len(run_counts) > 1
        for name in requested_names
    ):
        remedy = "Choose" if arm_names else "Pass it as --table, and choose"
        raise UserError(
            f"{path}: its arms are {quote_names(run_counts, 30)}. {remedy} --a and --b from these."
        )
    score_texts = {
        run.score
        for runs in selected_runs.values()
        for run in runs
        if not run.error and isinstance(run.score, str)
    }
    parse_score = create_score_parser(score_texts, source.default_decimal_separator)
    other_arm_run_counts = {
        name: run_count
        for name, run_count in run_counts.items()
        if has_names and get_key(name) not in selected_runs
    }
    return [
        _build_arm_scores(name, source, runs, parse_score, other_arm_run_counts)
        for name, runs in zip(arm_names or [str(path)], selected_runs.values(), strict=True)
    ]


def _build_arm_scores(
    name: str,
    source: RunSource,
    runs: list[InputRun],
    parse_score: ScoreParser,
    other_arm_run_counts: dict[str, int],
) -> ArmScores:
    """Parse the scores of `runs`, which belong to the arm `name`, and group them by task and rep.

    A run with an `error` gets the score None. `other_arm_run_counts`, the run count of each arm
    that is not compared, is stored unchanged. Raise UserError, with the run's location, for an
    empty task name, a duplicate rep or an invalid score.
    """
    scores_by_task: dict[str, dict[int | str, float | None]] = {}
    contexts: dict[str, list[RunContext]] = {}
    for run in runs:
        if run.context:
            contexts.setdefault(run.task, []).append(run.context)
        scores_by_rep = scores_by_task.setdefault(run.task, {})
        # Unnamed reps get negative numbers, which cannot collide with a named rep.
        rep = -len(scores_by_rep) - 1 if run.rep is None else _parse_rep(run.rep)
        try:
            if not run.task:
                raise ValueError("the task is empty")
            if rep in scores_by_rep:
                raise ValueError(
                    f"duplicate row for task {quote_value(run.task)}, arm {quote_value(run.arm)}, "
                    f"rep {quote_value(run.rep)}. Give each run a unique rep, or use --rep-column"
                )
            scores_by_rep[rep] = None if run.error else parse_score(run.score)
        except ValueError as error:
            raise UserError(f"{source.path}, {run.location}: {error}.") from None
    scores = {}
    for task, scores_by_rep in scores_by_task.items():
        rep_names = sorted(scores_by_rep, key=_get_rep_sort_key)
        scores[task] = [scores_by_rep[rep] for rep in rep_names]
    has_common_reps = runs[0].rep is not None and all(
        task_scores.keys() == scores_by_rep.keys() for task_scores in scores_by_task.values()
    )
    return ArmScores(
        name,
        source,
        scores,
        rep_names=rep_names if has_common_reps else None,
        error_counts=Counter(run.error for run in runs if run.error),
        other_arm_run_counts=other_arm_run_counts,
        notice=next((run.notice for run in runs if run.notice), ""),
        contexts=contexts,
    )


def _parse_rep(text: str) -> int | str:
    """Return `text` as an integer if it is one, such as "2" or "2.0", and otherwise unchanged."""
    match = re.fullmatch(r"(\d{1,18})([.,]0*)?", text)
    return int(match[1]) if match else text


def _get_rep_sort_key(rep: int | str) -> tuple[int, int | str]:
    """Return a key that sorts numeric reps by magnitude, before all string reps."""
    return (1, rep) if isinstance(rep, str) else (0, abs(rep))
