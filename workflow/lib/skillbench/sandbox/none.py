"""No sandbox: the program runs directly, with the directories, variables and limits of its spec."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path

import psutil

from skillbench.sandbox.base import SandboxSpec, WrappedCommand


class NoSandbox:
    """The `Sandbox` that isolates nothing."""

    provides_isolation = False

    def get_unavailable_reason(self) -> None:
        """Return None, since it works on every machine."""

    def map_host_path(self, host_path: Path, mount_point: str) -> str:
        """Return the absolute `host_path`, since nothing is mounted."""
        return str(host_path.absolute())

    def wrap_command(
        self, spec: SandboxSpec, command: Sequence[str], variables: Mapping[str, str]
    ) -> nullcontext[WrappedCommand]:
        """Yield `command` and `variables` unchanged. `spec` must have no image."""
        assert spec.image is None
        return nullcontext(WrappedCommand(list(command), [], variables))

    def find_program_process(self, root: psutil.Process) -> psutil.Process:
        """Return `root`, which is the program."""
        return root

    def translate_exit_code(self, exit_code: int) -> int:
        """Return `exit_code` unchanged."""
        return exit_code

    def kill_orphans(self, home: Path) -> None:
        """Kill every process whose HOME is `home`, which is private to the program."""
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("HOME") == str(home):
                    process.kill()
