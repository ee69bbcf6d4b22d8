"""Treat a hang-up (SIGHUP), which closing the terminal sends, as Ctrl-C."""

import os
import signal
import stat
import threading
from collections.abc import Callable
from pathlib import Path
from types import FrameType

STANDARD_OUTPUT_DESCRIPTORS = (1, 2)


def interrupt_on_hangup(on_hangup: Callable[[], None] = lambda: None) -> None:
    """Make the first SIGHUP discard further output, call `on_hangup`, and then act as SIGINT.

    Do nothing if SIGHUP is ignored, as under `nohup`, or outside the main thread.
    """

    def handle_hangup(_number: int, frame: FrameType | None) -> None:
        # The shell and the kernel each send one, and the second must not interrupt the cleanup.
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        discard_output()
        on_hangup()
        handler = signal.getsignal(signal.SIGINT)
        # A shell script's background job ignores SIGINT.
        (handler if callable(handler) else signal.default_int_handler)(signal.SIGINT, frame)

    is_main_thread = threading.current_thread() is threading.main_thread()
    if is_main_thread and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, handle_hangup)


def discard_output() -> None:
    """Redirect stdout and stderr to the null device, unless they are regular files.

    A write to a closed terminal fails with EIO, and one to a pipe whose reader died with EPIPE.
    """
    with Path(os.devnull).open("wb") as null_device:
        for descriptor in STANDARD_OUTPUT_DESCRIPTORS:
            if not stat.S_ISREG(os.fstat(descriptor).st_mode):
                os.dup2(null_device.fileno(), descriptor)
