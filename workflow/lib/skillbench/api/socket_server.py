"""The HTTP server on a Unix socket through which a sandboxed agent reaches the relay."""

import socket
import socketserver
from collections.abc import Callable, Mapping
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any

DISCARD_CHUNK_BYTES = 2**16


class UnixHttpServer(socketserver.ThreadingUnixStreamServer):
    """Calls `handle_post` for each POST request, in its own thread, and rejects other methods."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, path: Path, handle_post: Callable[[HttpExchange], None]) -> None:
        super().__init__(str(path), HttpExchange)
        self.handle_post = handle_post

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Print no traceback, since a client may disconnect at any time."""


class HttpExchange(BaseHTTPRequestHandler):
    """One request to a `UnixHttpServer`, and the `ResponseWriter` for its response."""

    server: UnixHttpServer
    timeout = 60
    has_sent_headers = False

    @property
    def content_length(self) -> int | None:
        """The declared size of the request body in bytes, or None if it is missing or invalid."""
        length = self.headers.get("content-length", "")
        return int(length) if length.isdecimal() else None

    def parse_request(self) -> bool:
        """Parse the request line and headers, and return whether they are valid.

        The body of any method but POST is read and discarded before the base class rejects it.
        Closing the socket first would give a client that is still sending a broken pipe.
        """
        if not super().parse_request():
            return False
        remaining_bytes = 0 if self.command == "POST" else self.content_length or 0
        while remaining_bytes and (
            chunk := self.rfile.read(min(remaining_bytes, DISCARD_CHUNK_BYTES))
        ):
            remaining_bytes -= len(chunk)
        return True

    def do_POST(self) -> None:
        self.server.handle_post(self)

    def write_headers(self, status: int, headers: Mapping[str, str]) -> None:
        """Send the status line and `headers`, ignoring a client that has disconnected."""
        self.has_sent_headers = True
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        with suppress(ConnectionError):
            self.end_headers()

    def write_body(self, chunk: bytes) -> bool:
        """Send one `chunk` of the response body, and return False if the client is gone."""
        with suppress(ConnectionError, TimeoutError):
            self.wfile.write(chunk)
            return True
        return False

    def discard_unread_body(self) -> None:
        """End the response, and discard input until the client closes the connection.

        This lets a client finish sending a body of unknown or excessive size, and read the error.
        It also returns after `timeout` seconds without input.
        """
        with suppress(OSError):
            self.connection.shutdown(socket.SHUT_WR)
            while self.rfile.read(DISCARD_CHUNK_BYTES):
                pass

    def log_message(self, format: str, *args: Any) -> None:
        """Disable the request log."""
