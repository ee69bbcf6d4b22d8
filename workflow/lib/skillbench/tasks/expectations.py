"""What an eval expects of a run: statements for the judge, and exact checks that run as code."""

import re
from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from skillbench.records import FrozenModel

# What the prompt asks for; what only the skill teaches; the use of the skill itself; and what
# cannot be done or seen in the sandbox. Users type these in the review file.
ExpectationKind = Literal["asked", "convention", "skill_use", "unavailable"]
UNSCORED_KINDS = ("skill_use", "unavailable")
EXPECTED_OUTPUT_PREFIX = (
    "The result fits this description, leaving aside how it was made and any use of a skill"
)
JAVASCRIPT_FLAGS = re.compile("[dgimsuvy]*")


class RegexCheck(FrozenModel):
    """Passes if a JavaScript regular expression has `min_count` to `max_count` matches."""

    type: Literal["regex"] = "regex"
    pattern: str
    flags: str = ""
    target: Literal["last_message", "trace", "work", "files", "file"] = "last_message"
    """The final message, the raw transcript, all messages and written files, the paths of the
    created files, or the file at `path`."""
    path: str = ""
    min_count: int = 1
    max_count: int | None = None


class ToolCallFilter(FrozenModel):
    """Selects the calls of `tool` whose JSON arguments match the JavaScript pattern."""

    tool: str
    input_match: str = ""


class ToolUsedCheck(FrozenModel):
    """Passes if `min_count` to `max_count` calls match `call`."""

    type: Literal["tool_used"] = "tool_used"
    call: ToolCallFilter
    min_count: int = 1
    max_count: int | None = None


class ToolOrderCheck(FrozenModel):
    """Passes if the first call that matches `before` precedes the first that matches `after`."""

    type: Literal["tool_order"] = "tool_order"
    before: ToolCallFilter
    after: ToolCallFilter


class FileExistsCheck(FrozenModel):
    """Passes if an entry in `scope` equals or matches the glob `path`, or none unless `exists`."""

    type: Literal["file_exists"] = "file_exists"
    path: str
    exists: bool = True
    scope: Literal["created", "workspace"] = "created"
    """The files that the run created, or all files and directories of the final workspace."""


type ExactCheck = RegexCheck | ToolUsedCheck | ToolOrderCheck | FileExistsCheck


class Expectation(FrozenModel):
    """One criterion of an eval."""

    text: str
    name: str = ""
    weight: float = 1
    check: Annotated[ExactCheck, Field(discriminator="type")] | None = None
    """None if the judge marks it."""
    kind: ExpectationKind | None = None
    """None until it is reviewed. It is scored meanwhile."""
    reason: str = ""
    """Why it is of that kind."""

    @model_validator(mode="before")
    @classmethod
    def _accept_text(cls, data: Any) -> Any:
        """Convert a string, the form that plans stored before 0.5.0, to the fields."""
        return {"text": data} if isinstance(data, str) else data

    @classmethod
    def from_expected_output(cls, expected_output: str) -> Expectation:
        """Return the expectation that the result fits the description `expected_output`."""
        return cls(text=f"{EXPECTED_OUTPUT_PREFIX}: {expected_output}")

    @property
    def label(self) -> str:
        """The name to display."""
        return self.name or self.text

    @property
    def is_scored(self) -> bool:
        return self.kind not in UNSCORED_KINDS


def find_pattern_error(pattern: str, flags: str = "") -> str:
    """Return why `pattern` with `flags` is not a JavaScript regular expression, or "" if it is."""
    import regress

    if not JAVASCRIPT_FLAGS.fullmatch(flags):
        return f'"{flags}" are not JavaScript flags'
    try:
        regress.Regex(pattern, flags)
    except (regress.RegressError, UnicodeEncodeError) as error:
        return f"/{pattern}/ is not a JavaScript regular expression: {error}"
    return ""
