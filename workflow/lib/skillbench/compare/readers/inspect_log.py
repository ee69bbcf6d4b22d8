"""Read an Inspect log with Inspect's own reader."""

import re
from collections.abc import Iterator
from itertools import batched, takewhile
from math import isnan
from pathlib import Path
from typing import Any

from skillbench.compare.arms import REPLAYED_ERROR, InputRun, RunContext, RunSource
from skillbench.compare.quoting import quote_names, quote_value
from skillbench.compare.readers.failures import get_infrastructure_error
from skillbench.compare.readers.json_records import JsonObject, get_field, omit_keys
from skillbench.errors import UserError

# The values that Inspect's metrics use. They read any other grade as 0; this reader rejects it.
GRADE_SCORES = {"C": 1, "P": 0.5, "I": 0, "N": 0}
SCORER_FAILURE_REASONS = ("grader_failed", "scoring_failed")
# Earlier versions of Inspect's model graders give the grade "I" with this explanation.
UNPARSED_GRADE_PREFIX = "Grade not found in model output"
# What a sample's summary has in place of a long text or of media.
ABBREVIATION_PATTERN = r"(?m)^\((content truncated|Image|Audio|Video|Document|Data)\)$"
# Limits the memory for samples with long transcripts.
SAMPLE_BATCH_SIZE = 100
SPEC_SETTINGS = {
    *("model", "model_base_url", "model_args", "model_roles", "model_generate_config"),
    *("task", "task_version", "task_args", "sandbox", "packages"),
}


def read_inspect_log(path: Path, scorer_name: str | None) -> RunSource:
    """Read the log at `path`. A sample is a task, and an epoch is a rep.

    `scorer_name` may be None if there is only one scorer. Raise UserError if Inspect is not
    installed, the log is unreadable or has no scores, or the scorer is unknown or ambiguous.
    """
    try:
        from inspect_ai.log import read_eval_log, read_eval_log_sample_summaries

        log = read_eval_log(path.resolve(), header_only=True)
        summaries = read_eval_log_sample_summaries(path.resolve())
        details = [
            (_get_question(sample), _get_system_prompt(sample), "read" in _list_cache_modes(sample))
            for sample in _iter_detailed_samples(path.resolve(), summaries)
        ]
    except ImportError:
        raise UserError(
            f"{path}: reading this log requires Inspect: pip install inspect-ai"
        ) from None
    # A corrupt log can raise an exception in any of the libraries that the reader uses.
    except Exception as error:
        raise UserError(
            f"{path}: Inspect cannot read this log: {quote_value(str(error))}."
        ) from None
    scorer, score_name = _select_scorer(path, summaries, scorer_name)
    settings = _get_settings(log, scorer)
    runs = []
    for sample, (question, system_prompt, is_replayed) in zip(summaries, details, strict=True):
        score = (sample.scores or {}).get(scorer)
        value = get_field({scorer: score.value}, score_name) if score else None
        reason = REPLAYED_ERROR if is_replayed else _find_error(sample, score, value)
        sample_settings = {"target": sample.target, "system_message": system_prompt}
        runs.append(
            InputRun(
                f"sample {quote_value(sample.id)}, epoch {sample.epoch}",
                str(sample.id),
                "",
                str(sample.epoch),
                GRADE_SCORES.get(str(value).upper(), value),
                reason,
                context=RunContext(question, settings | sample_settings),
            )
        )
    if log.status == "success":
        return RunSource(path, runs)
    return RunSource(
        path,
        runs,
        interrupted_rep_count=log.eval.config.epochs or 1,
        note=f"A log's status is {log.status}.",
    )


def _iter_detailed_samples(path: Path, summaries: list[Any]) -> Iterator[Any]:
    """Yield the full sample for each of `summaries`, or the summaries if they omit nothing needed.

    Full samples are much slower to read. They are needed if an input is abbreviated, or if the
    first sample without an error used the model cache.
    """
    from inspect_ai.log import read_eval_log_samples_by_id

    def read_samples(batch: Any) -> Any:
        keys = [(summary.id, summary.epoch) for summary in batch]
        return read_eval_log_samples_by_id(path, keys, resolve_attachments="core")

    first_samples = read_samples([summary for summary in summaries if not summary.error][:1])
    if any(map(_list_cache_modes, first_samples)) or any(
        re.search(ABBREVIATION_PATTERN, _get_question(summary)) for summary in summaries
    ):
        for batch in batched(summaries, SAMPLE_BATCH_SIZE, strict=False):
            yield from read_samples(batch)
    else:
        yield from summaries


def _list_cache_modes(sample: Any) -> list[str]:
    """List "read" or "write" for each model call before scoring that used the cache."""
    events = takewhile(
        lambda event: (event.event, getattr(event, "name", None)) != ("span_begin", "scorers"),
        getattr(sample, "events", ()),
    )
    return [event.cache for event in events if event.event == "model" and event.cache]


def _get_question(sample: Any) -> str:
    """Return the input of `sample` without system messages, and its choices in sorted order."""
    if isinstance(sample.input, str):
        parts = [sample.input]
    else:
        parts = [
            content.text if content.type == "text" else _hash_media(content)
            for message in sample.input
            if message.role != "system"
            for content in message.content_list
        ]
    return "\n".join([*parts, *sorted(sample.choices or ())]).strip()


def _hash_media(content: Any) -> str:
    """Return a short string that identifies `content`, a message part other than text."""
    return f"{content.type} {hash(content.model_dump_json()):x}"


def _get_system_prompt(sample: Any) -> str:
    """Return the text of the system messages in the input of `sample`."""
    messages = [] if isinstance(sample.input, str) else sample.input
    return "\n".join(message.text for message in messages if message.role == "system")


def _select_scorer(path: Path, summaries: list[Any], score_name: str | None) -> tuple[str, str]:
    """Return the scorer that `score_name` selects, and the score's full name.

    A scorer that returns a mapping has one score per key, named `scorer.key`. Raise UserError,
    naming `path`, if there is no score, or `score_name` does not select exactly one.
    """
    scorers = {
        name + suffix: name
        for summary in summaries
        for name, score in (summary.scores or {}).items()
        for suffix in ([f".{key}" for key in score.value] if type(score.value) is dict else [""])
    }
    # An unscored sample has no mapping, which must not make its scorer a score of its own.
    mapping_scorers = {scorer for name, scorer in scorers.items() if name != scorer}
    scorers = omit_keys(scorers, *mapping_scorers)
    if not scorers:
        raise UserError(f"{path}: the log has no scores. Add them with `inspect score`.")
    if score_name not in scorers and (score_name or len(scorers) > 1):
        raise UserError(f"{path}: select one of its scorers with --score: {quote_names(scorers)}.")
    score_name = score_name or min(scorers)
    return scorers[score_name], score_name


def _is_unscored(value: object) -> bool:
    """Return whether `value` is absent, or is the NaN that `Score.unscored()` stores."""
    return value is None or (isinstance(value, float) and isnan(value))


def _find_error(sample: Any, score: Any, value: object) -> str:
    """Return why `value`, from the `score` of `sample`, is missing, or "" if it is valid."""
    if sample.error and (_is_unscored(value) or get_infrastructure_error(sample.error)):
        return str(sample.error)
    if sample.limit == "operator":
        return "stopped by the operator"
    reason = score and score.reason
    if _is_unscored(value) or reason in SCORER_FAILURE_REASONS:
        return f"unscored: {reason}" if reason else "unscored"
    is_unparsed = (score.explanation or "").startswith(UNPARSED_GRADE_PREFIX)
    return UNPARSED_GRADE_PREFIX if is_unparsed else ""


def _get_settings(log: Any, scorer: str) -> JsonObject:
    """Return the fields of the header `log` that could affect a score by `scorer`."""
    spec = log.eval
    steps = log.plan.steps
    settings: JsonObject = spec.model_dump(include=SPEC_SETTINGS)
    limits = {name: value for name, value in spec.config.model_dump().items() if "_limit" in name}
    scorer_options = (entry.options for entry in spec.scorers or () if entry.name == scorer)
    return {
        **settings,
        **limits,
        "dataset": spec.dataset.name,
        "revision": spec.revision and spec.revision.commit,
        "solver": [step.solver for step in steps],
        **{f"solver.{index}.{step.solver}": step.params_passed for index, step in enumerate(steps)},
        "config": omit_keys(log.plan.config.model_dump(), "max_connections"),
        "scorer": {"name": scorer, "options": next(scorer_options, None)},
    }
