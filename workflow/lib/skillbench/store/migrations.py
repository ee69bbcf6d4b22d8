"""Read stored records, migrating those of earlier formats. Every record is read through here.

A record that only gained fields with defaults needs no migration.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from skillbench.errors import UserError
from skillbench.records import FORMAT_VERSION, Record, format_validation_error
from skillbench.store.records import Attempt
from skillbench.study.keys import KeyDefinition

type Json = dict[str, Any]

JUDGE_METRIC = "model_appropriateness"
# Name, label, maximum score, role, and whether code style affects the metric.
FORMAT_1_METRICS = (
    ("quality", "quality score", 14, "quality", False),
    ("total", "total including style", 20, "summary", True),
    ("total_without_best_practices", "total without best_practices", 15, "summary", True),
    ("model_produced", "model_produced", 5, "criterion", True),
    ("convergence", "convergence", 5, "criterion", False),
    (JUDGE_METRIC, JUDGE_METRIC, 5, "criterion", False),
    ("best_practices", "best_practices", 5, "criterion", True),
)


def load_record[R: Record](record_type: type[R], path: Path) -> R:
    """Read, migrate and validate the record at `path`.

    Raise `UserError` if it is corrupt or was written by a newer release, and `OSError` if it is
    missing or unreadable.
    """
    try:
        content = path.read_bytes()
        format_version = Record.model_validate_json(content).format_version
        if format_version > FORMAT_VERSION:
            raise UserError(f"{path}: written by a newer skillbench. Upgrade to read it.")
        if format_version < FORMAT_VERSION:
            content = json.dumps(_migrate_record(record_type, json.loads(content))).encode()
        return record_type.model_validate_json(content)
    except ValidationError as error:
        raise UserError(
            f"{path}: corrupt ({format_validation_error(error).rstrip('.')})."
        ) from None
    except (KeyError, TypeError) as error:
        raise UserError(f"{path}: corrupt (at {error}).") from None


def load_unvalidated_record(record_type: type[Record], path: Path) -> Json:
    """Read and migrate the record at `path` as plain JSON, which is faster than `load_record`.

    Return an empty dictionary if it is missing or corrupt.
    """
    try:
        return _migrate_record(record_type, dict(json.loads(path.read_bytes())))
    except FileNotFoundError, ValueError, TypeError, KeyError:
        return {}


def read_format_1_prompt(request_path: Path) -> str:
    """Return the task's prompt from a run's first request, the only file in which format 1 had it.

    Return "" if `request_path` is missing, is corrupt or has no prompt.
    """
    match load_unvalidated_record(Record, request_path):
        case {"messages": [{"content": [*_, {"text": str(prompt)}] | str(prompt)}, *_]}:
            return prompt
    return ""


def infer_format_1_definition(key_directory: Path) -> KeyDefinition | None:
    """Return a definition for a run key that format 1 stored without one, or None for later keys.

    Format 1 named an attempt's directory by its number alone.
    """
    if any(key_directory.glob("rep*/*-*/")):
        return None
    return KeyDefinition(protocol=1, component_digests={}, user_components=())


def is_format_1_log_truncated(attempt: Attempt, log_path: Path) -> bool:
    """Return whether `attempt` has no log hashes, as in format 1, and its JSON log ends early."""
    # An attempt that did not complete may legitimately end in the middle of a line.
    if attempt.logs or attempt.outcome != "completed":
        return False
    return not log_path.read_bytes().rstrip().endswith(b"}")


def _migrate_record(record_type: type[Record], record: Json) -> Json:
    """Return the JSON `record` in the current format."""
    if record.get("format_version") == 1 and record_type.migration_name:
        return FORMAT_1_MIGRATIONS[record_type.migration_name](record)
    return record


def _migrate_format_1_charge(charge: Json) -> Json:
    """Return `charge` with `at_least_cap` set: in format 1, any unknown cost meant the cap."""
    return {"at_least_cap": True} | charge


def _migrate_format_1_plan(plan: Json) -> Json:
    """Replace each arm's single `skill` with a list of `skills`."""
    arms = {
        name: arm | {"skills": [arm["skill"]] if arm["skill"] else []}
        for name, arm in plan["arms"].items()
    }
    return plan | {"arms": arms}


def migrate_format_1_scores(scores: Json) -> Json:
    """Return `scores` in format 2, with named metrics.

    Format 1 had one grader, and gave each run four `criteria` and their `total`.
    """
    metrics = [
        {"name": name, "label": label, "scale": [0, maximum], "role": role, "style": is_style}
        for name, label, maximum, role, is_style in FORMAT_1_METRICS
    ]
    # If one judge reply was missing, format 1 discarded all the others.
    is_unjudged = any(run["judge_error"] for run in scores["runs"])
    runs = [
        run | {"score": _migrate_format_1_score(run["score"], is_unjudged)}
        for run in scores["runs"]
    ]
    design = scores["design"] | {"metrics": metrics}
    return scores | {"format_version": 2, "design": design, "runs": runs}


def _migrate_format_1_score(score: Json, is_unjudged: bool) -> Json:
    """Return one run's `score` with the metrics, shortfalls and finding labels of format 2.

    `is_unjudged` means that the judge's replies were discarded. Each metric that depends on the
    judge then gets bounds that span its 0 to 5 points.
    """
    criteria = score["criteria"]
    total = score["total"]
    judge_points = criteria[JUDGE_METRIC]
    metrics = criteria | {
        "quality": min(criteria["model_produced"], 4) + criteria["convergence"] + judge_points,
        "total": total,
        "total_without_best_practices": total - criteria["best_practices"],
    }
    bounds = {}
    if is_unjudged:
        for name in sorted((metrics.keys() - criteria.keys()) | {JUDGE_METRIC}):
            lower_bound = metrics[name] - judge_points
            bounds[name] = [lower_bound, lower_bound + 5]
    shortfalls = {}
    if not any(finding["kind"] == "provenance" for finding in score["findings"]):
        if criteria["model_produced"] < 4:
            shortfalls["no usable posterior"] = score["reasons"]["model_produced"]
        elif criteria["convergence"] < 4:
            shortfalls["convergence not shown"] = score["reasons"]["convergence"]
    findings = [
        finding | {"label": _format_finding_label(finding)} for finding in score["findings"]
    ]
    return score | {
        "metrics": metrics,
        "bounds": bounds,
        "findings": findings,
        "shortfalls": shortfalls,
        "main_file": "model.py",
    }


def _format_finding_label(finding: Json) -> str:
    """Return a label that describes the failure of a format 1 `finding`.

    Its check is named for what should hold, so in a list of failures it would read as the opposite.
    """
    check = "leak" if "too well" in finding["message"] else finding["check"]
    labels = {"leak": "leaked outcome", "predicts": "poor prediction"}
    return labels.get(check, f"failed the check on {check.replace('_', ' ')}")


FORMAT_1_MIGRATIONS: dict[str, Callable[[Json], Json]] = {
    "charge": _migrate_format_1_charge,
    "plan": _migrate_format_1_plan,
    "scores": migrate_format_1_scores,
}
