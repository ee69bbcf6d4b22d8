"""Write the prompt to a running agent, and then the user's reply to each of its questions."""

import os
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from typing import Protocol

from skillbench.agents.base import AgentSession
from skillbench.agents.output_recorder import OutputRecorder


class User(Protocol):
    """Answers the agent whenever it has ended a turn."""

    has_unanswered_question: bool
    """Whether the last turn ended on a question to which `create_reply` gave no reply."""

    def create_reply(self) -> str | None:
        """Return the next message to the agent, or None to end the session."""

    def cancel_requests(self) -> None:
        """Make a pending `create_reply` start no further request."""


class Conversation(threading.Thread):
    """A thread, started on construction, that feeds the agent's standard input through `pipe`.

    It ends the input after the prompt if `user` is None, and otherwise when `user` has no reply.
    `wait_for_user` encloses each wait for one.
    """

    def __init__(
        self,
        session: AgentSession,
        recorder: OutputRecorder,
        user: User | None,
        wait_for_user: Callable[[], AbstractContextManager[None]],
    ) -> None:
        super().__init__(daemon=True)
        self._session = session
        self._recorder = recorder
        self._user = user
        self._wait_for_user = wait_for_user
        self._prompt = session.encode_prompt()
        read_descriptor, self._write_descriptor = os.pipe()
        self.pipe = os.fdopen(read_descriptor, "rb")
        self._is_closed = False
        self.error: Exception | None = None
        """Why the user gave no decision."""
        self.start()

    def run(self) -> None:
        """Write messages until the user has none, the agent exits, or the user raises an error."""
        with suppress(BrokenPipeError), os.fdopen(self._write_descriptor, "wb") as pipe:
            message = self._prompt
            while message:
                pipe.write(message)
                pipe.flush()
                message = self._wait_for_reply()

    def close(self, timeout_seconds: float) -> None:
        """Ask the user nothing more, and wait up to `timeout_seconds` for a pending request."""
        self._is_closed = True
        if self._user:
            self._user.cancel_requests()
            self._recorder.turn_ended.set()
            self.join(timeout_seconds)

    def _wait_for_reply(self) -> bytes:
        """Wait for the turn to end, and return the input that starts the next one, or none."""
        if self._user is None:
            return b""
        self._recorder.turn_ended.wait()
        if self._is_closed or self._recorder.final_line_time is None:
            return b""
        try:
            with self._wait_for_user():
                reply = self._user.create_reply()
        except Exception as error:
            self.error = error
            return b""
        if reply is None:
            return b""
        self._recorder.start_turn()
        return self._session.encode_reply(reply)
