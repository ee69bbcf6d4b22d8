"""Detect whether the workspace's disk, which other programs share, filled up during a run."""

import shutil
from pathlib import Path

from skillbench.agents.transcript import Transcript

# Below this much free space, the agent's writes may have failed without a visible error.
FULL_DISK_BYTES = 5_000_000
# A failed write may free its space between two samples. Below this, an error is evidence of that.
LOW_DISK_BYTES = 200_000_000
NO_SPACE_MESSAGES = ("No space left on device", "ENOSPC", "errno = 28")


class DiskMonitor:
    """Tracks the minimum free space on the disk that holds `directory`.

    Sample it often: a disk can fill up and be freed again within one command.
    """

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._request_count = 0
        self._min_free_bytes = shutil.disk_usage(directory).free
        self._min_free_bytes_before_last_request = self._min_free_bytes

    def sample_free_space(self, request_count: int) -> None:
        """Update the minimum. `request_count` is the number of model requests so far."""
        if request_count != self._request_count:
            self._request_count = request_count
            self._min_free_bytes_before_last_request = self._min_free_bytes
        self._min_free_bytes = min(self._min_free_bytes, shutil.disk_usage(self._directory).free)

    def get_min_free_bytes(self, *, has_agent_finished: bool) -> int:
        """Return the minimum free space while the agent's tools could have been writing.

        An agent that finished ran no tool after its last request, so later samples are ignored.
        """
        if has_agent_finished:
            return self._min_free_bytes_before_last_request
        return self._min_free_bytes


def was_disk_full(min_free_bytes: int | None, transcript: Transcript) -> bool:
    """Return whether the workspace's disk was full at some time during a run.

    It was if `min_free_bytes` is below `FULL_DISK_BYTES`, or is below `LOW_DISK_BYTES` and a tool
    result in `transcript` reports no space. An error message alone never suffices, because the
    agent can print any text. Return False if `min_free_bytes` is None, which means not measured.
    """
    if min_free_bytes is None or min_free_bytes >= LOW_DISK_BYTES:
        return False
    return min_free_bytes < FULL_DISK_BYTES or any(
        message in result.text
        for result in transcript.tool_results
        for message in NO_SPACE_MESSAGES
    )
