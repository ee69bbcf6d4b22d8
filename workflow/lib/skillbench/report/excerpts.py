"""Truncate a run's files and transcript to limit the size of the HTML page."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from skillbench.agents.transcript import TranscriptStep
from skillbench.text import compute_length_limit

TOTAL_CHARACTER_BUDGET = 1_500_000
MIN_RUN_CHARACTER_BUDGET = 5_000
MAX_FILE_CHARACTERS = 20_000
MIN_STEP_CHARACTERS = 250
"""Steps are omitted rather than truncated below this length."""
MAX_UNDECODABLE_FRACTION = 0.05
"""A file in which more of the characters are invalid UTF-8 is treated as binary."""
MAX_LISTED_FILE_COUNT = 50
"""A run's page names this many files, and only counts the rest."""

ANSI_CODE_PATTERN = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


@dataclass(frozen=True)
class FileExcerpt:
    """The beginning of one file that a run left."""

    name: str
    text: str
    """Empty if the file is binary or absent, or the run's character budget is exhausted."""
    is_truncated: bool


@dataclass(frozen=True)
class TextFragment:
    """A contiguous part of a truncated text."""

    omitted_character_count: int
    """The length of the gap before this fragment."""
    text: str
    tag: str = ""
    """The tag of the error or failed check that this fragment reports, and otherwise empty."""


@dataclass(frozen=True)
class StepExcerpt:
    """One transcript step, with its text truncated."""

    omitted_step_count: int
    """The number of steps omitted immediately before this one."""
    step: TranscriptStep
    """A copy whose `text`, `target` and `arguments` are empty."""
    fragments: list[TextFragment]
    tags: list[str]
    """The tags that first occur in this step."""


def compute_character_budget(run_count: int) -> int:
    """Compute the character limit for one run's transcript, in a report of `run_count` runs.

    It is an equal share of `TOTAL_CHARACTER_BUDGET`, and at least `MIN_RUN_CHARACTER_BUDGET`. The
    run's files together get a separate limit of the same size.
    """
    return max(TOTAL_CHARACTER_BUDGET // (run_count or 1), MIN_RUN_CHARACTER_BUDGET)


def find_stored_file(directory: Path, name: str) -> Path | None:
    """Return the path of the regular file `name` inside `directory`, or None if there is none."""
    path = (directory / name).resolve()
    # The names are untrusted: they come from a record, and users share results directories.
    return path if path.is_relative_to(directory.resolve()) and path.is_file() else None


def read_file_excerpts(
    directory: Path, names: Sequence[str], character_budget: int
) -> list[FileExcerpt]:
    """Read the beginning of each file in `names`, which are relative to `directory`, in order.

    Only the first `MAX_LISTED_FILE_COUNT` are returned, and their texts total at most
    `character_budget`. The text is empty for a file that is binary, absent, outside `directory` or
    after the budget is exhausted.
    """
    remaining_character_count = character_budget
    excerpts = []
    for name in names[:MAX_LISTED_FILE_COUNT]:
        text = ""
        if remaining_character_count and (path := find_stored_file(directory, name)):
            with path.open(encoding="utf-8-sig", errors="replace") as file:
                text = file.read(MAX_FILE_CHARACTERS + 1)
        is_binary = "\0" in text or text.count("\ufffd") > MAX_UNDECODABLE_FRACTION * len(text)
        prefix = "" if is_binary else text[: min(remaining_character_count, MAX_FILE_CHARACTERS)]
        excerpts.append(FileExcerpt(name, prefix, is_truncated=prefix != text))
        remaining_character_count -= len(prefix)
    return excerpts


def truncate_transcript(
    steps: list[TranscriptStep], tags_by_step: Mapping[int, dict[str, str]], character_budget: int
) -> list[StepExcerpt]:
    """Reduce `steps` to about `character_budget`, omitting middle steps and truncating long ones.

    `tags_by_step` maps a step's index to its tags, each with its error line or "". Those steps,
    their predecessors and those lines are always retained.
    """
    head_count = character_budget // MIN_STEP_CHARACTERS // 2
    tail_start = len(steps) - head_count
    indices = [
        index
        for index in range(len(steps))
        if not head_count <= index < tail_start
        or index in tags_by_step
        or index + 1 in tags_by_step
    ]
    texts = [strip_ansi_codes(steps[index].text).strip("\n") for index in indices]
    length_limit = compute_length_limit(list(map(len, texts)), character_budget)
    max_length = max(length_limit, MIN_STEP_CHARACTERS)
    return [
        StepExcerpt(
            omitted_step_count=index - previous_index - 1,
            step=replace(steps[index], text="", target="", arguments=""),
            fragments=truncate_text(text, max_length, tags_by_step.get(index, {})),
            tags=list(tags_by_step.get(index, ())),
        )
        for previous_index, index, text in zip([-1, *indices], indices, texts, strict=False)
    ]


def strip_ansi_codes(text: str) -> str:
    """Remove ANSI color and cursor sequences from `text`."""
    return ANSI_CODE_PATTERN.sub("", text)


def truncate_text(
    text: str, max_length: int, lines_by_tag: Mapping[str, str] = {}
) -> list[TextFragment]:
    """Split `text` into fragments that total at most `max_length`, not counting tagged lines.

    `lines_by_tag` maps an error's tag to its line. Retain the start of `text`, its end (where a
    command prints its summary), and the last occurrence of each such line with the text that
    precedes it.
    """
    line_offsets = {
        tag: text.rfind(line) for tag, line in lines_by_tag.items() if line and line in text
    }
    span_length = max_length // (2 + len(line_offsets)) if len(text) > max_length else len(text)
    # Each span is the `span_length` characters before an offset, then a tagged line, if any.
    tagged_offsets = [(offset, tag) for tag, offset in line_offsets.items()]
    spans = sorted([(span_length, ""), *tagged_offsets, (len(text), "")])
    fragments = []
    position = 0
    for offset, tag in spans:
        start = max(position, offset - span_length)
        if offset > start:
            fragments.append(TextFragment(start - position, text[start:offset]))
            position = offset
        if tag and offset == position:
            fragments.append(TextFragment(0, lines_by_tag[tag], tag))
            position += len(lines_by_tag[tag])
    return fragments
