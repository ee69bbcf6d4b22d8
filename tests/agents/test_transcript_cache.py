"""The cache of parsed transcripts."""

import errno
from unittest.mock import Mock

import pytest

from skillbench.agents.claude.stream import parse_stream
from skillbench.agents.transcript import TRANSCRIPT_VERSION, Transcript
from skillbench.agents.transcript_cache import load_transcript
from support.claude_streams import create_tool_events, write_stream
from support.plans import PATHS

EVENTS = [
    *create_tool_events("Bash", {"command": "ls x"}, "Exit code 2\nNo such file", is_error=True),
    {"type": "system", "subtype": "hook_response", "hook_name": "Stop", "exit_code": 0},
    {"type": "result", "terminal_reason": "completed", "result": "Done.", "total_cost_usd": 0.25},
]


@pytest.fixture
def attempt_directory(working_directory):
    write_stream(working_directory, EVENTS)
    return working_directory


@pytest.fixture
def parser_spy(monkeypatch):
    spy = Mock(wraps=parse_stream)
    monkeypatch.setattr("skillbench.agents.claude.agent.parse_stream", spy)
    return spy


def load_claude_transcript(attempt_directory):
    return load_transcript(PATHS, attempt_directory, "claude")


def test_load_transcript_parses_raw_output_once(attempt_directory, parser_spy):
    transcript = load_claude_transcript(attempt_directory)
    assert transcript.steps[-1].errors == ["No such file"]
    assert load_claude_transcript(attempt_directory) == transcript
    assert parser_spy.call_count == 1


def test_load_transcript_is_empty_without_raw_output(working_directory):
    assert load_claude_transcript(working_directory) == Transcript()
    assert not PATHS.transcripts_directory.exists()


@pytest.mark.parametrize(
    "content",
    [b"", b'{"steps": [', b"\xff", b"[]", b"{}", b'{"steps": 3}', b'{"format_version": 99}'],
)
def test_load_transcript_replaces_corrupt_cache_file(attempt_directory, parser_spy, content):
    transcript = load_claude_transcript(attempt_directory)
    [cache_path] = PATHS.transcripts_directory.iterdir()
    cache_path.write_bytes(content)
    assert load_claude_transcript(attempt_directory) == transcript
    assert load_claude_transcript(attempt_directory) == transcript
    assert parser_spy.call_count == 2


def test_load_transcript_parses_edited_raw_output_again(attempt_directory):
    assert load_claude_transcript(attempt_directory).result.text == "Done."
    write_stream(attempt_directory, [*EVENTS[:-1], EVENTS[-1] | {"result": "Gone."}])
    assert load_claude_transcript(attempt_directory).result.text == "Gone."


def test_load_transcript_parses_again_for_new_version(attempt_directory, parser_spy, monkeypatch):
    load_claude_transcript(attempt_directory)
    monkeypatch.setattr(
        "skillbench.agents.transcript_cache.TRANSCRIPT_VERSION", TRANSCRIPT_VERSION + 1
    )
    load_claude_transcript(attempt_directory)
    assert parser_spy.call_count == 2


def test_load_transcript_succeeds_when_cache_directory_is_unusable(attempt_directory):
    # A file at the directory's path, because permissions do not restrict root.
    PATHS.results_directory.mkdir()
    PATHS.transcripts_directory.touch()
    assert load_claude_transcript(attempt_directory).result.text == "Done."


def test_load_transcript_succeeds_when_disk_is_full(attempt_directory, monkeypatch):
    monkeypatch.setattr("os.fsync", Mock(side_effect=OSError(errno.ENOSPC, "No space left")))
    assert load_claude_transcript(attempt_directory).result.text == "Done."
    assert list(PATHS.transcripts_directory.iterdir()) == []
