"""Dispatch to a subcommand, importing only that one."""

import argparse
import importlib
import select
import sys
from collections.abc import Sequence

from skillbench.cli.encoding import restart_in_utf8_mode_if_ascii
from skillbench.errors import UserError
from skillbench.hangup import STANDARD_OUTPUT_DESCRIPTORS, discard_output, interrupt_on_hangup
from skillbench.text import replace_unencodable_output

# Each key names a module of this package that defines `main(arguments, prog) -> int`.
COMMANDS = {
    "init": "start a study in a directory",
    "tasks": "list the tasks",
    "review": "sort the evals' expectations, before any run is paid for",
    "plan": "cost, time and power, before paying",
    "run": "run the workflow in this directory, with Snakemake's arguments",
    "status": "progress and spend",
    "verdict": "print the verdict, or turn it into an exit code",
    "doctor": "check that this machine and credential can do a paid run",
    "prune": "reclaim disk space, keeping all that the report needs",
    "score": "score a directory that holds an answer to a PyMC task",
    "compare": "compare two arms of any evaluation",
    "calibrate": "measure the verdict's error rates by simulation",
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the subcommand that `arguments` (default: `sys.argv[1:]`) name, and return its exit code.

    A `UserError` or `OSError` is printed as one line and gives exit code 2. An interrupt gives 130.
    If the reader of the output has exited, as `head` does, print nothing and return 141.
    """
    if arguments is None:
        restart_in_utf8_mode_if_ascii()
        arguments = sys.argv[1:]
    try:
        try:
            return _run_command(arguments)
        finally:
            # Otherwise the interpreter flushes at exit, and reports a failure itself.
            print(end="", flush=True)
    except (UserError, OSError) as error:
        if isinstance(error, BrokenPipeError) and _is_output_closed():
            discard_output()
            return 141
        print(f"skillbench: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


def _is_output_closed() -> bool:
    """Return whether stdout or stderr has lost its reader, as opposed to some other pipe."""
    poller = select.poll()
    for descriptor in STANDARD_OUTPUT_DESCRIPTORS:
        poller.register(descriptor, select.POLLOUT)
    return any(events & (select.POLLERR | select.POLLHUP) for _, events in poller.poll(0))


def _run_command(arguments: Sequence[str]) -> int:
    """Parse the first of `arguments`, and pass the others to the subcommand that it names."""
    parser = argparse.ArgumentParser(
        prog="skillbench",
        usage="%(prog)s [-h] [--version] COMMAND ...",
        description="Does this SKILL.md make Claude do better work?",
        epilog="commands:\n"
        + "".join(f"  {name:<11}{summary}\n" for name, summary in COMMANDS.items())
        + "\nEach has its own --help.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    parser.add_argument("command", nargs="?", choices=COMMANDS, help=argparse.SUPPRESS)
    options = parser.parse_args(arguments[:1])
    if options.version:
        from importlib.metadata import version

        print(f"skillbench {version('skillbench')}")
        return 0
    if options.command is None:
        parser.print_help()
        return 2
    interrupt_on_hangup()
    replace_unencodable_output()
    command = importlib.import_module(f"skillbench.cli.{options.command}")
    return int(command.main(arguments[1:], f"skillbench {options.command}"))
