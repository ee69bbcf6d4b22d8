"""Read the manifest and outcomes files of SkillOpt's evalkit."""

from pathlib import Path
from unicodedata import normalize

from skillbench.compare.arms import ArmScores, RunSource
from skillbench.compare.quoting import quote_value
from skillbench.compare.readers.json_records import check_unique_names, load_json
from skillbench.compare.scores import validate_score
from skillbench.errors import UserError


def read_manifest(path: Path) -> list[str]:
    """Return the task ids in the manifest at `path`. Raise UserError if it is invalid or empty."""
    content = load_json(path)
    if isinstance(content, dict):
        key = next((key for key in ("ids", "tasks", "outcomes") if key in content), None)
        content = content.get(key)
        if key == "outcomes" and isinstance(content, dict):
            content = list(content)
    if not isinstance(content, list):
        raise UserError(
            f'{path}: a manifest must be a list of ids, or an object with "ids", "tasks" or '
            '"outcomes".'
        )
    if not content:
        raise UserError(f"{path}: the manifest is empty.")
    raw_ids = [task.get("id") if isinstance(task, dict) else task for task in content]
    return _parse_task_ids(path, raw_ids)


def parse_outcomes(path: Path, content: object) -> ArmScores:
    """Parse the JSON `content` of the outcomes file `path`: one arm's scores by task id.

    Raise UserError if it is empty, or if an id or a score is invalid.
    """
    if not isinstance(content, dict):
        raise UserError(
            f'{path}: outcomes must be a JSON object, such as {{"task-1": 1, "task-2": 0}}.'
        )
    outcomes = content["outcomes"] if isinstance(content.get("outcomes"), dict) else content
    if not outcomes:
        raise UserError(f"{path}: the outcomes are empty.")
    scores: dict[str, list[float | None]] = {}
    for task, value in zip(_parse_task_ids(path, list(outcomes)), outcomes.values(), strict=True):
        raw_scores = value.get("seeds", value) if isinstance(value, dict) else value
        if not isinstance(raw_scores, list):
            raw_scores = [raw_scores]
        if not raw_scores:
            raise UserError(f"{path}: task {quote_value(task)} has an empty list of scores.")
        try:
            scores[task] = list(map(validate_score, raw_scores))
        except ValueError as error:
            raise UserError(f"{path}: task {quote_value(task)}: {error}.") from None
    return ArmScores(str(path), RunSource(path), scores)


def _parse_task_ids(path: Path, raw_ids: list[object]) -> list[str]:
    """Convert `raw_ids` to NFC strings. Raise UserError for an invalid, empty or duplicate id."""
    for raw_id in raw_ids:
        if isinstance(raw_id, bool) or not isinstance(raw_id, str | int):
            raise UserError(
                f"{path}: a task id must be a string or an integer, not {quote_value(raw_id)}."
            )
        if not str(raw_id).strip():
            raise UserError(f"{path}: a task id is empty.")
    task_ids = [normalize("NFC", str(raw_id)) for raw_id in raw_ids]
    check_unique_names(path, "id", task_ids)
    return task_ids
