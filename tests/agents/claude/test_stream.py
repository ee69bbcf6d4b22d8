"""The parser of Claude Code's event stream."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skillbench.agents.claude.stream import parse_stream
from support.claude_streams import parse_tool_result

KEYWORDS = st.sampled_from(
    ["type", "message", "content", "assistant", "user", "result", "tool_use", "tool_result", "text"]
)
JSON_VALUES = st.recursive(
    KEYWORDS | st.none() | st.integers() | st.just("\ud800"),
    lambda values: st.lists(values, max_size=3) | st.dictionaries(KEYWORDS, values, max_size=3),
)
BLOCKS = st.lists(
    st.fixed_dictionaries({"type": KEYWORDS, "text": JSON_VALUES, "content": JSON_VALUES})
)
EVENTS = st.fixed_dictionaries(
    {"type": KEYWORDS, "message": st.fixed_dictionaries({"content": BLOCKS})}
)


@pytest.mark.parametrize(
    ("output", "is_error", "expected_errors"),
    [
        ('  File "a.py", line 1\n    x\nKeyError: 1\nDone.', False, ["KeyError: 1"]),
        ("Exit code 127\nbash: node: command not found\n", True, ["bash: node: command not found"]),
        ("<tool_use_error>File does not exist.</tool_use_error>", True, ["File does not exist."]),
        ("TypeError: x\n  at a.js:1\n\nNode.js v20", True, ["TypeError: x"]),
        ("Exit code 1", True, []),
        ("No error here.", False, []),
    ],
)
def test_tool_result_reports_its_error_lines(tmp_path, output, is_error, expected_errors):
    assert parse_tool_result(tmp_path, "Bash", {}, output, is_error).errors == expected_errors


@given(st.lists(JSON_VALUES | EVENTS, max_size=4), st.binary(max_size=20))
def test_parse_stream_finds_result_among_malformed_lines(tmp_path_factory, events, random_bytes):
    path = tmp_path_factory.getbasetemp() / "transcript.jsonl"
    result = {"type": "result", "result": "x" * 400_000}
    lines = [json.dumps(event).encode() for event in [*events, result, {"type": "later"}]]
    path.write_bytes(b"\n".join([random_bytes, *lines, b'{"type": "resu']))
    transcript = parse_stream(path)
    assert transcript.result.text == result["result"]
    assert all(isinstance(step.text.encode(), bytes) for step in transcript.steps)
