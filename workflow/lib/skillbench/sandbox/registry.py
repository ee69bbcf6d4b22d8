"""Select a sandbox by the name that the `sandbox` setting gives."""

from collections.abc import Callable

from skillbench.errors import UserError
from skillbench.sandbox.base import Sandbox
from skillbench.sandbox.bubblewrap import BubblewrapSandbox
from skillbench.sandbox.none import NoSandbox

SANDBOXES: dict[str, Callable[[], Sandbox]] = {"bubblewrap": BubblewrapSandbox, "none": NoSandbox}


def create_sandbox(name: str) -> Sandbox:
    """Return the sandbox called `name`, whether or not this machine can run it.

    Raise `UserError` if `name` is not in `SANDBOXES`.
    """
    if name not in SANDBOXES:
        raise UserError(f"sandbox: must be {' or '.join(SANDBOXES)}, not {name!r}.")
    return SANDBOXES[name]()


def select_available_sandbox(name: str) -> tuple[Sandbox, str | None]:
    """Return the sandbox called `name` and None, if this machine can run it.

    Otherwise return the "none" sandbox, and the reason why `name` is unavailable.
    """
    sandbox = create_sandbox(name)
    if reason := sandbox.get_unavailable_reason():
        return create_sandbox("none"), reason
    return sandbox, None
