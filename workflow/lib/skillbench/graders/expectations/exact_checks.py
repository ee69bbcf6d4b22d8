"""Evaluate the checks that need no judge: patterns, created files and tool calls."""

import multiprocessing
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from skillbench.agents.transcript import TranscriptStep
from skillbench.files import read_text_with_marks
from skillbench.graders.base import Submission
from skillbench.graders.expectations.renderings import PICTURE_SUFFIXES, Rendering
from skillbench.sandbox.scratch import open_scratch_directory
from skillbench.sandbox.snapshot import restore_snapshot
from skillbench.store.integrity import TRANSCRIPT_FILE
from skillbench.tasks.expectations import (
    ExactCheck,
    FileExistsCheck,
    RegexCheck,
    ToolCallFilter,
    ToolOrderCheck,
    ToolUsedCheck,
)
from skillbench.tasks.task import Task
from skillbench.text import replace_surrogates

PATTERN_TIMEOUT_SECONDS = 20
MAX_TARGET_BYTES = 100_000_000
OMISSION_MARK = re.compile(r"\[(?:not shown:|this cannot be opened as) [^]\n]*\]")


class CheckResult(NamedTuple):
    """Whether a check passed, or None if that is unknown, and why."""

    passed: bool | None
    evidence: str


def reads_workspace(check: ExactCheck | None) -> bool:
    """Return whether `check` depends on the final workspace alone, and not on the transcript."""
    is_file_pattern = isinstance(check, RegexCheck) and check.target in ("file", "files")
    return is_file_pattern or isinstance(check, FileExistsCheck)


def evaluate_on_workspace(
    checks: Sequence[ExactCheck], task: Task, submission: Submission
) -> list[CheckResult]:
    """Evaluate `checks`, which satisfy `reads_workspace`, on the exact state of `submission`."""
    if not checks:
        return []
    assert submission.snapshot_directory
    with open_scratch_directory() as workspace:
        restore_snapshot(submission.snapshot_directory, task.files, workspace)
        paths = (parent / name for parent, _, names in workspace.walk() for name in names)
        all_names = {path.relative_to(workspace).as_posix() for path in paths}
        created_names = sorted(all_names - task.files.keys() - task.layout.links.keys())
        return [_evaluate_file_check(check, workspace, created_names) for check in checks]


def evaluate_on_transcript(
    check: ExactCheck, submission: Submission, renderings: Mapping[str, str]
) -> CheckResult:
    """Evaluate `check`, which does not satisfy `reads_workspace`.

    `renderings` has the directory of each written file that is a document or a picture.
    """
    transcript = submission.load_transcript()
    try:
        match check:
            case ToolUsedCheck():
                count = len(_find_calls(check.call, transcript.tool_calls))
                return _compare_count(count, check, f"matching call(s) of {check.call.tool}")
            case ToolOrderCheck():
                before = _find_calls(check.before, transcript.tool_calls)
                after = _find_calls(check.after, transcript.tool_calls)
                if not (before and after):
                    tool = check.after.tool if before else check.before.tool
                    return CheckResult(False, f"There was no matching call of {tool}.")
                evidence = f"They were calls {before[0] + 1} and {after[0] + 1}."
                return CheckResult(before[0] < after[0], evidence)
            case RegexCheck(target="trace"):
                assert submission.snapshot_directory
                raw_path = submission.snapshot_directory / TRANSCRIPT_FILE
                return _match_texts(check, [raw_path.read_text("utf-8", "replace")])
            case RegexCheck(target="work"):
                texts = [step.text for step in transcript.messages if step.kind == "text"]
                texts += [
                    _read_searchable_text(submission.directory / name, renderings.get(name))
                    for name in submission.files
                    if not name.lower().endswith(PICTURE_SUFFIXES)
                ]
                return _match_texts(check, texts)
            case _:
                assert isinstance(check, RegexCheck)
                return _match_texts(check, [transcript.final_message])
    except multiprocessing.TimeoutError:
        return _describe_timeout()


def _read_searchable_text(path: Path, rendering_directory: str | None) -> str:
    """Return the text of the file `path`, or of its rendering, without the marks for omissions."""
    if rendering_directory:
        text = "\n".join(Rendering.from_directory(Path(rendering_directory)).sections.values())
    else:
        text = read_text_with_marks(path)
    return OMISSION_MARK.sub("", text)


def _evaluate_file_check(
    check: ExactCheck, workspace: Path, created_names: list[str]
) -> CheckResult:
    """Evaluate `check` on `workspace`, in which the run created the files `created_names`."""
    from wcmatch import glob

    if isinstance(check, FileExistsCheck):
        names, verb = created_names, "created"
        if check.scope == "workspace":
            names = sorted(path.relative_to(workspace).as_posix() for path in workspace.rglob("*"))
            verb = "left"
        pattern = check.path.removeprefix("./")
        flags = glob.GLOBSTAR | glob.DOTGLOB
        # A literal path such as app/[id]/page.tsx does not match itself as a glob.
        matches = [pattern] if pattern in names else glob.globfilter(names, pattern, flags=flags)
        evidence = f"It {verb} {matches[0] if matches else 'no such file'}."
        return CheckResult(bool(matches) == check.exists, replace_surrogates(evidence))
    assert isinstance(check, RegexCheck)
    text = "\n".join(created_names)
    if check.target == "file":
        path = Path(os.path.realpath(workspace / check.path))
        # A link or a path out of the workspace would read a file of the host.
        if not (path.is_relative_to(workspace) and path.is_file()):
            return CheckResult(False, f"There is no file {check.path}.")
        if path.stat().st_size > MAX_TARGET_BYTES:
            return CheckResult(None, f"{check.path} is larger than {MAX_TARGET_BYTES:,} bytes.")
        text = path.read_bytes().decode(errors="replace")
    try:
        return _match_texts(check, [text])
    except multiprocessing.TimeoutError:
        return _describe_timeout()


def _find_calls(call_filter: ToolCallFilter, calls: Sequence[TranscriptStep]) -> list[int]:
    """Return the indices of the `calls` that `call_filter` selects."""
    indices = [index for index, call in enumerate(calls) if call.tool == call_filter.tool]
    if not (call_filter.input_match and indices):
        return indices
    counts = _count_matches(call_filter.input_match, "", [calls[i].arguments for i in indices])
    return [index for index, count in zip(indices, counts, strict=True) if count]


def _match_texts(check: RegexCheck, texts: Sequence[str]) -> CheckResult:
    """Compare the number of matches of `check` in all `texts` with its limits."""
    return _compare_count(
        sum(_count_matches(check.pattern, check.flags, texts)), check, "match(es)"
    )


def _compare_count(count: int, check: RegexCheck | ToolUsedCheck, noun: str) -> CheckResult:
    """Return whether `count`, a number of `noun`, is within the limits of `check`."""
    is_within = count >= check.min_count and (check.max_count is None or count <= check.max_count)
    return CheckResult(is_within, f"There were {count} {noun}.")


def _describe_timeout() -> CheckResult:
    return CheckResult(None, f"Its pattern took over {PATTERN_TIMEOUT_SECONDS} seconds to match.")


def _count_matches(pattern: str, flags: str, texts: Sequence[str]) -> list[int]:
    """Count the matches of the JavaScript `pattern` in each of `texts`.

    Raise `multiprocessing.TimeoutError` if it backtracks for too long. Only another process can be
    interrupted in that.
    """
    with multiprocessing.get_context("fork").Pool(1) as pool:
        result = pool.apply_async(_count_matches_unbounded, (pattern, flags, texts))
        return result.get(PATTERN_TIMEOUT_SECONDS)


def _count_matches_unbounded(pattern: str, flags: str, texts: Sequence[str]) -> list[int]:
    """Count the matches of the JavaScript `pattern` in each of `texts`, with no timeout."""
    import regress

    regex = regress.Regex(pattern, flags)
    return [sum(1 for _ in regex.find_iter(replace_surrogates(text)) or ()) for text in texts]
