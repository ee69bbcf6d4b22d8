"""Record a running agent's output, without credentials, outside its sandbox."""

import os
import threading
import time
from functools import partial
from pathlib import Path
from typing import IO

from skillbench.agents.base import AgentSession
from skillbench.api.relay import Relay
from skillbench.store.disk_reserve import write_with_disk_reserve

MAX_TRANSCRIPT_BYTES = 100_000_000


class OutputRecorder(threading.Thread):
    """A thread, started on construction, that copies the lines written to `pipe` into `path`.

    It redacts the relay's credential, and discards output beyond `MAX_TRANSCRIPT_BYTES`.
    """

    def __init__(self, path: Path, relay: Relay, session: AgentSession) -> None:
        super().__init__(daemon=True)
        self._path = path
        self._session = session
        self._redact_secrets = relay.endpoint.redact_secrets
        self._disk_reserve = relay.meter.reservation.disk_reserve
        self._read_descriptor, write_descriptor = os.pipe()
        self.pipe = os.fdopen(write_descriptor, "wb")
        self.final_line_time: float | None = None
        """The `time.monotonic()` at which the agent reported that its turn was over."""
        self.turn_ended = threading.Event()
        """Set after that report, and when the output ends."""
        self.has_overflowed = False
        self.error: OSError | None = None
        self.start()

    def run(self) -> None:
        """Copy lines until every writer has closed the pipe, storing any `OSError` in `error`."""
        try:
            with os.fdopen(self._read_descriptor, "rb") as source, self._path.open("wb") as file:
                while line := source.readline(MAX_TRANSCRIPT_BYTES):
                    self._record_line(file, line)
                os.fsync(file.fileno())
        except OSError as error:
            self.error = error
        finally:
            self.turn_ended.set()

    def start_turn(self) -> None:
        """Forget the end of the previous turn."""
        self.final_line_time = None
        self.turn_ended.clear()

    def _record_line(self, file: IO[bytes], line: bytes) -> None:
        """Append `line` to `file`, unless the harness caused it or the size limit is reached."""
        if self.has_overflowed or file.tell() + len(line) > MAX_TRANSCRIPT_BYTES:
            self.has_overflowed = True
            return
        if self._session.is_harness_line(line):
            return
        write_line = partial(_write_at_offset, file, file.tell(), self._redact_secrets(line))
        write_with_disk_reserve(write_line, self._disk_reserve)
        if self._session.is_final_line(line):
            self.final_line_time = time.monotonic()
            self.turn_ended.set()


def _write_at_offset(file: IO[bytes], offset: int, data: bytes) -> None:
    """Write `data` at `offset` and flush it. This is safe to retry after a partial write."""
    file.seek(offset)
    file.write(data)
    file.flush()
