"""Convert the graders of a `claude plugin eval` case to expectations."""

import json
import re
from typing import Any, Literal

from pydantic import ConfigDict, Field

from skillbench.records import FrozenModel, Settings
from skillbench.tasks.expectations import (
    ExactCheck,
    Expectation,
    ExpectationKind,
    FileExistsCheck,
    RegexCheck,
    ToolCallFilter,
    ToolOrderCheck,
    ToolUsedCheck,
    find_pattern_error,
)

SKILL_TOOL = "Skill"
SUBAGENT_TOOL = "Agent"
AVAILABLE_TOOLS = ("Bash", "Read", "Write", "Glob", "Grep", "Edit", SUBAGENT_TOOL, SKILL_TOOL)
MOCK_TARGET = "mock_calls"
TARGET_PHRASES = {
    "last_message": "the final message",
    "trace": "the conversation with its tool calls",
    "files": "the list of created files",
    MOCK_TARGET: "the calls of mocked MCP tools",
}

type Target = Literal["last_message", "trace", "files", "mock_calls"] | FileTarget


class FileTarget(FrozenModel):
    """The content of one file in the workspace, as what a grader reads."""

    source: Literal["file"]
    path: str


class GraderSettings(Settings):
    """An entry of `graders` in `case.yaml`, or the front matter of a file in `graders/`."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    name: str
    type: Literal["regex", "tool_used", "tool_order", "file_exists", "llm", "baseline"]
    weight: float = Field(1, gt=0)
    arm: Literal["with-only", "both"] | None = None
    pattern: str | None = None
    flags: str = ""
    match: str = Field("contains", pattern=r"^(contains|not_contains|count:\d+)$")
    target: Target = "last_message"
    tool: str | None = None
    input_match: str = ""
    min: int = Field(1, ge=0)
    max: int | None = Field(None, ge=0)
    before: str | ToolCallFilter | None = None
    after: str | ToolCallFilter | None = None
    path: str | None = None
    exists: bool = True
    criteria: str | None = None
    focus: Target = "last_message"
    baseline_file: str | None = None

    @property
    def tool_filters(self) -> list[ToolCallFilter]:
        """The tool calls that the grader looks for."""
        calls = [self.before, self.after]
        if self.tool:
            calls.append(ToolCallFilter(tool=self.tool, input_match=self.input_match))
        return [
            ToolCallFilter(tool=call) if isinstance(call, str) else call for call in calls if call
        ]

    def create_expectation(self) -> Expectation:
        """Return the equivalent expectation. Raise `ValueError` if an option is invalid."""
        check = self._create_check()
        if check:
            options = self.model_dump(exclude_defaults=True, exclude={"name", "weight", "arm"})
            text = f"{self.name} {json.dumps(options, ensure_ascii=False)}"
        else:
            focus = self.focus
            subject = TARGET_PHRASES[focus] if isinstance(focus, str) else f"the file {focus.path}"
            text = f"{self._require('criteria').strip()}\n(This is about {subject}.)"
        kind, reason = self._classify()
        return Expectation(
            text=text, name=self.name, weight=self.weight, check=check, kind=kind, reason=reason
        )

    def _classify(self) -> tuple[ExpectationKind | None, str]:
        """Return the kind that the grader's options imply, with the reason, or else None and ""."""
        tools = [call.tool for call in self.tool_filters]
        if MOCK_TARGET in (self.target, self.focus):
            return "unavailable", "MCP servers are not mocked here"
        if self.type == "baseline":
            return "unavailable", "a comparison with a reference transcript is not supported"
        if missing_tools := [tool for tool in tools if tool not in AVAILABLE_TOOLS]:
            return "unavailable", f"no arm has the tool {missing_tools[0]}"
        if SKILL_TOOL in tools:
            return "skill_use", "it counts calls of the Skill tool"
        if self.arm == "with-only":
            return "skill_use", "it is marked `arm: with-only`"
        return None, ""

    def _create_check(self) -> ExactCheck | None:
        """Return the check that runs as code, or None if a model has to mark the grader."""
        for pattern in (self.pattern or "", *(call.input_match for call in self.tool_filters)):
            if error := find_pattern_error(pattern, self.flags):
                raise ValueError(error)
        match self.type:
            case "regex":
                return self._create_regex_check()
            case "tool_used":
                self._require("tool")
                call = self.tool_filters[-1]
                return ToolUsedCheck(call=call, min_count=self.min, max_count=self.max)
            case "tool_order":
                self._require("before")
                self._require("after")
                return ToolOrderCheck(before=self.tool_filters[0], after=self.tool_filters[1])
            case "file_exists":
                return FileExistsCheck(path=self._require("path"), exists=self.exists)
        return None

    def _create_regex_check(self) -> RegexCheck:
        """Return the check of a `regex` grader."""
        fields: dict[str, Any] = {"pattern": self._require("pattern"), "flags": self.flags}
        if self.match != "contains":
            count = int(re.sub(r"\D", "", self.match) or 0)
            fields |= {"min_count": count, "max_count": count}
        if isinstance(self.target, FileTarget):
            fields |= {"target": "file", "path": self.target.path}
        elif self.target != MOCK_TARGET:
            fields["target"] = self.target
        return RegexCheck(**fields)

    def _require(self, option: str) -> Any:
        """Return the value of `option`. Raise `ValueError` if it is not set."""
        if value := getattr(self, option):
            return value
        raise ValueError(f"a grader of type {self.type} needs `{option}`")
