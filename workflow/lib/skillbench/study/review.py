"""`review.yaml`: the kind of each expectation, and the evals that cannot be done in the sandbox."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator

from skillbench.errors import UserError
from skillbench.files import compute_digest, read_text, write_atomic
from skillbench.records import Settings
from skillbench.study.config import ParseNull
from skillbench.tasks.expectations import Expectation, ExpectationKind
from skillbench.tasks.task import Task
from skillbench.text import format_single_line

MAX_REVIEW_BYTES = 50_000_000
MAX_LINE_WIDTH = 100
HEADER = """\
# A model's review of the evals. Edit it before the first run: an edit after a verdict makes the
# next one exploratory. Delete an entry to have it reviewed again.
#
# kind: asked        the prompt asks for it                  scored
#       convention   only the skill teaches it               scored, and reported beside `asked`
#       skill_use    it is about using the skill itself      marked, but not scored
#       unavailable  it cannot be done or seen here          not marked
# left_out: why the eval cannot be done here, or null to run it.
"""

ParseFalse = BeforeValidator(lambda text: None if str(text).lower() in ("false", "no") else text)
NormalizeKind = BeforeValidator(lambda kind: str(kind).strip().lower().replace(" ", "_"))


class ExpectationReview(Settings):
    """The kind of the expectation whose text is `text`."""

    text: str
    kind: Annotated[ExpectationKind, NormalizeKind]
    reason: str = ""


class TaskReview(Settings):
    """The review of one eval."""

    title: str = ""
    digest: str = ""
    """The result of `compute_review_digest`. Empty if the review applies to any prompt."""
    left_out: Annotated[str | None, ParseNull, ParseFalse] = None
    expectations: tuple[ExpectationReview, ...] = ()


def compute_review_digest(task: Task) -> str:
    """Hash the parts of `task` whose edit makes its review obsolete."""
    return compute_digest(task.prompt, task.user_notes, task.setup_digest or sorted(task.files))


def load_reviews(path: Path) -> dict[str, TaskReview]:
    """Return the reviews in `path`, if it exists, by task id. Raise `UserError` if invalid."""
    if not path.exists():
        return {}
    import yaml

    # With this loader every scalar stays a string, such as an expectation that is a number.
    loader = yaml.CBaseLoader(read_text(path, MAX_REVIEW_BYTES))
    try:
        root = loader.get_single_node()
        document = loader.construct_document(root) if root else {}
    except yaml.YAMLError as error:
        raise UserError(f"{path}: not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(document, dict):
        raise UserError(f"{path}: expected an entry for each eval, under its task id.")
    if root and len(root.value) > len(document):
        [(task_id, _)] = Counter(key.value for key, _ in root.value).most_common(1)
        raise UserError(f"{path}: there is more than one entry for {task_id}. Delete one.")
    return {
        task_id: TaskReview.from_mapping(fields or None, f"{path}, {task_id}")
        for task_id, fields in document.items()
    }


def save_reviews(path: Path, reviews: Mapping[str, TaskReview]) -> None:
    """Add or replace the entries `reviews` in the file `path`, and leave its other lines intact."""
    import yaml

    text = read_text(path, MAX_REVIEW_BYTES) if path.exists() else HEADER
    root = yaml.compose(text, yaml.CBaseLoader)
    if isinstance(root, yaml.MappingNode) and root.flow_style:
        # Entries in braces have no lines of their own.
        text, root, reviews = HEADER, None, {**load_reviews(path), **reviews}
    lines = text.removesuffix("\n").splitlines()
    end_index = len(lines)
    for key, _ in reversed(root.value if isinstance(root, yaml.MappingNode) else []):
        start_index = key.start_mark.line
        if key.value in reviews:
            comments = [line for line in lines[start_index:end_index] if line.startswith("#")]
            lines[start_index:end_index] = comments
        end_index = start_index
    for task_id, review in reviews.items():
        entry = {task_id: review.model_dump(mode="json")}
        lines += [
            "",
            yaml.safe_dump(entry, sort_keys=False, allow_unicode=True, width=MAX_LINE_WIDTH).rstrip(
                "\n"
            ),
        ]
    write_atomic(path, "\n".join(lines) + "\n")


def get_current_review(task: Task, reviews: Mapping[str, TaskReview]) -> TaskReview | None:
    """Return the review of `task`, or None if `reviews` has none for its prompt and files."""
    review = reviews.get(task.id)
    return review if review and review.digest in ("", compute_review_digest(task)) else None


def apply_review(task: Task, review: TaskReview | None) -> Task:
    """Return `task` with the kinds that `review` gives its expectations.

    If none is then scored, its expected output is added as one, unless that is of a result which
    cannot be had here.
    """
    # YAML does not preserve every kind of line break.
    entries = (
        {format_single_line(item.text): item for item in review.expectations} if review else {}
    )

    def classify_expectation(expectation: Expectation) -> Expectation:
        entry = entries.get(format_single_line(expectation.text))
        if entry is None:
            return expectation
        return expectation.model_copy(update={"kind": entry.kind, "reason": entry.reason})

    expectations = list(map(classify_expectation, task.expectations))
    if task.expected_output and all(item.kind == "skill_use" for item in expectations):
        fallback = Expectation.from_expected_output(task.expected_output)
        expectations.append(classify_expectation(fallback))
    return task.model_copy(update={"expectations": tuple(expectations)})


def get_omission_reason(task: Task, review: TaskReview | None) -> str:
    """Return why `task`, with `review` applied, cannot be scored, or "" if it can."""
    if review and review.left_out:
        return format_single_line(review.left_out).rstrip(".")
    if any(expectation.is_scored for expectation in task.expectations):
        return ""
    if all(expectation.kind == "skill_use" for expectation in task.expectations):
        return "every expectation is about the use of the skill itself"
    return "each expectation is about the use of the skill, or cannot be checked here"


def needs_review(task: Task) -> bool:
    """Return whether `task` has an expectation of no known kind."""
    return any(expectation.kind is None for expectation in task.expectations)
