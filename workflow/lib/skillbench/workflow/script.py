"""The argument parsing and error handling that every job script in `scripts/` shares."""

import argparse
import inspect
import sys
from collections.abc import Callable
from pathlib import Path

from skillbench.errors import UserError
from skillbench.hangup import interrupt_on_hangup
from skillbench.store.halt import record_halt
from skillbench.store.migrations import load_record
from skillbench.study.paths import StudyPaths
from skillbench.study.plan import Plan
from skillbench.text import replace_unencodable_output

INTERRUPTED_EXIT_CODE = 130


def run_script(job: Callable[..., None]) -> None:
    """Parse one required flag for each parameter of `job`, and call `job(plan, ...)` at once.

    `--plan` is the path of the plan to load. If `job` fails or is interrupted, record the reason
    in the halt file, and exit with a nonzero code.
    """
    parser = argparse.ArgumentParser(description=job.__doc__)
    for name, parameter in inspect.signature(job).parameters.items():
        argument_type = Path if name == "plan" else parameter.annotation
        parser.add_argument(f"--{name.replace('_', '-')}", type=argument_type, required=True)
    arguments = vars(parser.parse_args())
    plan_path = arguments.pop("plan")
    paths = StudyPaths()
    try:
        interrupt_on_hangup()
        replace_unencodable_output()
        job(load_record(Plan, plan_path), **arguments)
    except (UserError, OSError) as error:
        record_halt(paths, str(error))
        sys.exit(f"skillbench: {error}")
    except Exception as error:
        job_label = " ".join([Path(sys.argv[0]).stem, *map(str, arguments.values())])
        last_error_line = str(error).strip().rpartition("\n")[2]
        record_halt(
            paths,
            f"internal error in job {job_label}, which was not scored: {type(error).__name__}: "
            f"{last_error_line} (the traceback is under {paths.logs_directory})",
        )
        raise
    except KeyboardInterrupt:
        record_halt(paths, "interrupted.")
        sys.exit(INTERRUPTED_EXIT_CODE)
