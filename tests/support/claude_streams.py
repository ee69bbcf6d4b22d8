"""Build Claude Code's raw event streams."""

import json

from skillbench.agents.claude.stream import parse_stream


def write_stream(directory, events):
    """Write `events` as the raw output of the attempt in `directory`, and return the path."""
    path = directory / "transcript.jsonl"
    path.write_text("".join(f"{json.dumps(event)}\n" for event in events))
    return path


def create_tool_events(tool, arguments, output, is_error=False):
    """Return the events of one call of `tool` and of its result."""
    call = {"type": "tool_use", "id": "1", "name": tool, "input": arguments}
    result = {"type": "tool_result", "tool_use_id": "1", "content": output, "is_error": is_error}
    return [
        {"type": "assistant", "message": {"id": tool, "content": [call]}},
        {"type": "user", "message": {"content": [result]}},
    ]


def parse_tool_result(directory, tool, arguments, output, is_error=False):
    """Return the transcript step for the result of one call of `tool`."""
    events = create_tool_events(tool, arguments, output, is_error)
    return parse_stream(write_stream(directory, events)).steps[-1]
