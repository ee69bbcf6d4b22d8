"""Run Snakemake's command line, without its notice about the workflow's own profile."""

import io
import sys
from contextlib import redirect_stderr

from snakemake.cli import args_to_api, parse_args
from snakemake.exceptions import print_exception

PROFILE_NOTICE = "Using workflow specific profile"


def main() -> bool:
    """Parse `sys.argv` and run Snakemake. Return whether it succeeded."""
    sys.argv[0] = "snakemake"
    messages = io.StringIO()
    try:
        # Snakemake prints that notice directly, before its logger exists.
        with redirect_stderr(messages):
            parser, arguments = parse_args(None)
    finally:
        lines = messages.getvalue().splitlines(keepends=True)
        sys.stderr.writelines(line for line in lines if not line.startswith(PROFILE_NOTICE))
    return bool(args_to_api(arguments, parser))


if __name__ == "__main__":
    try:
        sys.exit(0 if main() else 1)
    except Exception as error:
        print_exception(error)
        sys.exit(1)
