"""Fit a run's conversation and files into a request to the judge, and mark every cut.

The marks are part of the judge's prompt, so rewording one repeats its requests.
"""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePosixPath

from skillbench.agents.transcript import TranscriptStep
from skillbench.api.dialects.base import Picture
from skillbench.files import read_text_with_marks
from skillbench.graders.base import Json
from skillbench.graders.expectations.blinding import remove_skill_paths
from skillbench.graders.expectations.renderings import Rendering
from skillbench.sandbox.snapshot import MAX_FILES, MAX_REPORTED_COUNT, list_archived_files
from skillbench.text import compute_length_limit, replace_control_characters

MAX_MESSAGE_CHARACTERS = 80_000
MAX_TOOL_CHARACTERS = 60_000
MAX_CHARACTERS_PER_CALL = 4_000
# Calls are omitted from the middle, rather than cut to less than this.
MIN_CHARACTERS_PER_CALL = 300
MAX_FILE_COUNT = 200
MAX_LISTING_CHARACTERS = 10_000
MAX_EXAMPLE_COUNT = 5
# Of a set of files' characters, those that the agent named get at most this share, if others exist.
MAIN_FILES_SHARE = 0.8
HEAD_SHARE = 0.75
PATH_TOKEN = re.compile(r"[\w./-]+")


@dataclass
class Evidence:
    """Renders the parts of one run, and keeps the full text of each under a name to request."""

    loaders: dict[str, Callable[[], str]] = field(default_factory=dict)
    """The function that returns a part's full text, by part name."""
    pictures: dict[str, Picture] = field(default_factory=dict)
    """Every picture, by part name."""

    def render_conversation(self, steps: Sequence[TranscriptStep]) -> list[Json]:
        """Return the messages and tool calls in `steps`, each call with its output."""
        outputs = {step.call_id: step for step in steps if step.kind == "result"}
        steps = [
            step
            for step in steps
            if step.kind == "tool" or (step.kind in ("text", "user") and not step.is_subagent)
        ]
        texts = {}
        for number, step in enumerate(steps, 1):
            texts[number] = step.text
            if step.kind == "tool":
                result = outputs.get(step.call_id)
                heading = "no result" if not result else "error" if result.failed else "result"
                texts[number] += f"\n--- {heading} ---\n{result.text if result else ''}"
        call_numbers = [number for number in texts if steps[number - 1].kind == "tool"]
        edge_count = MAX_TOOL_CHARACTERS // MIN_CHARACTERS_PER_CALL // 2
        omitted_numbers = call_numbers[edge_count:-edge_count]
        shown_calls = set(call_numbers).difference(omitted_numbers)
        call_limit = compute_length_limit([len(texts[n]) for n in shown_calls], MAX_TOOL_CHARACTERS)
        message_lengths = [len(step.text) for step in steps if step.kind != "tool"]
        message_limit = compute_length_limit(message_lengths, MAX_MESSAGE_CHARACTERS)
        entries = []
        for number, step in enumerate(steps, 1):
            name = f"step {number}"
            if step.kind != "tool":
                speaker = "user" if step.kind == "user" else "assistant"
                entries.append({speaker: self._fit_text(name, texts[number], message_limit)})
            elif number in shown_calls:
                limit = min(call_limit, MAX_CHARACTERS_PER_CALL)
                tool = f"{step.tool}, in a subagent" if step.is_subagent else step.tool
                entries.append({"tool": tool, "call": self._fit_text(name, texts[number], limit)})
            elif number == omitted_numbers[0]:
                calls = (f"[step {n}: {steps[n - 1].tool}]\n{texts[n]}" for n in omitted_numbers)
                mark = self._fit_text("middle calls", "\n\n".join(calls), 0)
                entries.append({"tool": f"{len(omitted_numbers)} more calls", "call": mark})
        return entries

    def render_files(
        self,
        group: str,
        files: Mapping[str, Path],
        renderings: Mapping[str, str],
        total_length: int,
        mentioned_paths: set[str],
    ) -> dict[str, str]:
        """Return the text of `files` by name, within `total_length` plus the marks.

        Files at the top level or in `mentioned_paths` come first. A part's name starts with
        `group`. `renderings` has the directory of each file that is a document or a picture.
        """

        def is_main_file(name: str) -> bool:
            return "/" not in name or name in mentioned_paths

        names = sorted(files, key=lambda name: (not is_main_file(name), name.count("/"), name))
        main_texts: dict[str, str] = {}
        other_texts: dict[str, str] = {}
        listed_names: list[str] = []
        for index, name in enumerate(names):
            loaders = self._register_file(group, name, files[name], renderings.get(name))
            if index < MAX_FILE_COUNT:
                texts = main_texts if is_main_file(name) else other_texts
                texts |= {title: load_text() for title, load_text in loaders.items()}
            else:
                listed_names += loaders
        other_length = sum(map(len, other_texts.values()))
        main_length = max(int(MAIN_FILES_SHARE * total_length), total_length - other_length)
        shown_texts = self._fit_texts(group, main_texts, main_length)
        used_length = min(main_length, sum(map(len, main_texts.values())))
        shown_texts |= self._fit_texts(group, other_texts, total_length - used_length)
        if listed_names:
            listing = self._fit_text(
                f"{group} list", "\n".join(listed_names), MAX_LISTING_CHARACTERS
            )
            shown_texts["..."] = (
                f'[not shown: these {len(listed_names):,} files, each a part "{group}: NAME"]'
                f"\n{listing}"
            )
        return shown_texts

    def _register_file(
        self, group: str, name: str, path: Path, rendering_directory: str | None
    ) -> dict[str, Callable[[], str]]:
        """Add the parts of the file `name`, at `path`, and return their text loaders by title."""
        loaders: dict[str, Callable[[], str]] = {name: partial(_read_blinded_text, path)}
        if rendering_directory:
            rendering = Rendering.from_directory(Path(rendering_directory))
            loaders = {
                f"{name}, {title}" if title else name: partial(remove_skill_paths, text)
                for title, text in rendering.sections.items()
            }
            for title, file_name in rendering.pictures.items():
                part_name = f"{group}: {name}, {title or 'picture'}"
                self.pictures[part_name] = Picture(part_name, Path(rendering_directory, file_name))
        self.loaders |= {f"{group}: {title}": loader for title, loader in loaders.items()}
        return loaders

    def _fit_texts(self, group: str, texts: Mapping[str, str], total_length: int) -> dict[str, str]:
        """Return `texts` by title, with the long ones cut to equal shares of `total_length`."""
        limit = compute_length_limit(list(map(len, texts.values())), total_length)
        return {
            title: self._fit_text(f"{group}: {title}", text, limit) for title, text in texts.items()
        }

    def _fit_text(self, name: str, text: str, max_length: int) -> str:
        """Return `text`, or its two ends within `max_length` around a mark that names its part."""
        self.loaders.setdefault(name, lambda: text)
        if len(text) <= max_length:
            return text
        start = int(HEAD_SHARE * max_length)
        end = len(text) - (max_length - start)
        return f"{text[:start]}\n{format_cut(name, start, end)}\n{text[end:]}"


def format_cut(part_name: str, start: int, end: int) -> str:
    """Return the mark for the characters from `start` to `end` of a part, which are omitted."""
    quoted_name = json.dumps(part_name, ensure_ascii=False)
    return f"[not shown: characters {start} to {end} of the part {quoted_name}]"


def collect_mentioned_paths(texts: Sequence[str]) -> set[str]:
    """Return every path in `texts`, and each of its suffixes."""
    tokens = {token.strip("./") for text in texts for token in PATH_TOKEN.findall(text)}
    paths = (PurePosixPath(token).parts for token in tokens if "/" in token and len(token) < 1000)
    return {"/".join(parts[index:]) for parts in paths for index in range(len(parts))}


def describe_archived_files(snapshot_directory: Path | None) -> dict[str, str]:
    """Return a mark for the written files that the judge cannot read, by top-level entry."""
    names_by_entry: dict[str, list[str]] = {}
    for name in list_archived_files(snapshot_directory) if snapshot_directory else ():
        name = replace_control_characters(name)[:200]
        names_by_entry.setdefault(name.partition("/")[0], []).append(name)
    marks = {
        entry: f"[not shown: {len(names):,} file(s) among installed packages or beyond the first "
        f"{MAX_FILES:,}, such as {', '.join(names[:MAX_EXAMPLE_COUNT])}]"
        for entry, names in list(names_by_entry.items())[:MAX_REPORTED_COUNT]
    }
    if omitted_count := len(names_by_entry) - len(marks):
        marks["..."] = f"[not shown: {omitted_count:,} more files or directories]"
    return marks


def _read_blinded_text(path: Path) -> str:
    return remove_skill_paths(read_text_with_marks(path))
