"""A scripted Messages server for rehearsals, with the features that the agent and judge use."""

import json
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from skillbench.api.dialects.messages.policy import COUNT_TOKENS_ROUTE
from skillbench.api.endpoints import API_KEY_VARIABLE, Endpoint

type Json = dict[str, Any]
type Script = Callable[[Json], Json]
"""Maps a request to the single content block of its reply."""

CHARACTERS_PER_TOKEN = 4


def create_text_block(text: str) -> Json:
    """Return a `text` content block."""
    return {"type": "text", "text": text}


def create_tool_block(name: str, **arguments: object) -> Json:
    """Return a `tool_use` content block, with a new id, that calls the tool `name`."""
    return {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex}", "name": name, "input": arguments}


def count_turns(request: Json) -> int:
    """Return the number of assistant messages in `request`."""
    return sum(message["role"] == "assistant" for message in request["messages"])


def create_message(request: Json, block: Json) -> Json:
    """Return a reply to `request` whose only content is `block`, with estimated usage."""
    return {
        "id": f"msg_{uuid.uuid4().hex}",
        "type": "message",
        "role": "assistant",
        "model": request["model"],
        "content": [block],
        "stop_reason": "tool_use" if block["type"] == "tool_use" else "end_turn",
        "usage": {
            "input_tokens": _estimate_tokens(request),
            "output_tokens": _estimate_tokens(block),
        },
    }


def _generate_events(reply: Json) -> Iterator[bytes]:
    """Yield `reply`, which has one content block, as server-sent events."""
    [block] = reply["content"]
    if block["type"] == "tool_use":
        empty_block = {**block, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
    else:
        empty_block = create_text_block("")
        delta = {"type": "text_delta", "text": block["text"]}
    usage = {**reply["usage"], "output_tokens": 1}
    initial_fields: Json = {"content": [], "stop_reason": None, "usage": usage}
    events: list[tuple[str, Json]] = [
        ("message_start", {"message": {**reply, **initial_fields}}),
        ("content_block_start", {"index": 0, "content_block": empty_block}),
        ("content_block_delta", {"index": 0, "delta": delta}),
        ("content_block_stop", {"index": 0}),
        (
            "message_delta",
            {"delta": {"stop_reason": reply["stop_reason"]}, "usage": reply["usage"]},
        ),
        ("message_stop", {}),
    ]
    for event_type, fields in events:
        data = json.dumps({"type": event_type, **fields})
        yield f"event: {event_type}\ndata: {data}\n\n".encode()


@contextmanager
def serve_script(script: Script) -> Iterator[Endpoint]:
    """Serve the replies of `script` on a loopback port, and yield that server's endpoint."""

    class ScriptHandler(BaseHTTPRequestHandler):
        """Answers a request with the reply of `script`, or with its token count."""

        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["content-length"])))
            if self.path.startswith(COUNT_TOKENS_ROUTE):
                reply = {"input_tokens": _estimate_tokens(request)}
            else:
                reply = create_message(request, script(request))
            if request.get("stream"):
                content_type = "text/event-stream"
                body = b"".join(_generate_events(reply))
            else:
                content_type = "application/json"
                body = json.dumps(reply).encode()
            self.send_response(200)
            self.send_header("content-type", content_type)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: Any) -> None:
            """Disable the request log."""

    with ThreadingHTTPServer(("127.0.0.1", 0), ScriptHandler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            url = f"http://127.0.0.1:{server.server_port}"
            yield Endpoint(url, API_KEY_VARIABLE, "dummy", is_scripted=True)
        finally:
            server.shutdown()


def _estimate_tokens(value: Json) -> int:
    """Estimate the token count of `value` from the length of its JSON."""
    return len(json.dumps(value, ensure_ascii=False)) // CHARACTERS_PER_TOKEN
