"""What a run shows in the terminal: the answer, and of Snakemake's lines only those that matter."""

import logging
from collections.abc import Callable
from typing import Any, override

from skillbench.errors import exit_on_user_error
from skillbench.store.migrations import load_record
from skillbench.study.paths import StudyPaths
from skillbench.text import replace_control_characters

SNAKEMAKE_LOGGER_NAME = "snakemake.logging"
TERMINAL_HANDLER_NAME = "DefaultStreamHandler"
REPORT_RULE_NAME = "render"
# Prefixes of Snakemake's messages.
PREAMBLE_MESSAGE = "Assuming unrestricted shared filesystem"
IDLE_MESSAGE = "Nothing to be done"
FINAL_MESSAGES = (IDLE_MESSAGE, "Elapsed time")
SIGNAL_MESSAGES = ("Will exit after finishing", "Terminating processes")
# These follow any failed job and name no cause, which `session.handle_error` prints.
GENERIC_ERRORS = ("Exiting because a job execution failed", "At least one job did not complete")


class TerminalFilter(logging.Filter):
    """Keeps Snakemake's routine lines off the terminal while it executes jobs.

    Its log file has a handler of its own, and gets them all. A dry run, `--verbose`, and commands
    that execute nothing, such as `--report` and `--unlock`, are not filtered.
    """

    def __init__(self, workflow: Any, paths: StudyPaths) -> None:
        super().__init__()
        self._workflow = workflow
        self._paths = paths
        self.is_active = False

    @override
    def filter(self, record: logging.LogRecord) -> bool:
        """Return whether the terminal shows `record`."""
        message = str(record.msg)
        if str(getattr(record, "event", "")) == "workflow_started":
            self.is_active = _is_ordinary_run(self._workflow)
        if record.levelno >= logging.WARNING:
            return not self._is_redundant_error(message)
        if not self.is_active:
            return not message.startswith(PREAMBLE_MESSAGE)
        self.is_active = not message.startswith(FINAL_MESSAGES)
        # On a cluster, the executor's lines are the only sign of progress.
        return message.startswith(SIGNAL_MESSAGES) or "_executor_plugin_" in record.pathname

    def _is_redundant_error(self, message: str) -> bool:
        """Return whether the error `message` adds nothing to the one-line reason for a halt."""
        if "CalledProcessError" in message and "SIGINT" in message:
            return True
        is_generic = any(text in message for text in ("CalledProcessError", *GENERIC_ERRORS))
        return is_generic and _is_ordinary_run(self._workflow) and self._paths.halt_file.exists()


class _IdleHandler(logging.Handler):
    """Calls `on_idle` when Snakemake logs that it has no job, as it then skips `onsuccess`."""

    def __init__(self, on_idle: Callable[[], None]) -> None:
        super().__init__()
        self._on_idle = on_idle

    @override
    def emit(self, record: logging.LogRecord) -> None:
        if str(record.msg).startswith(IDLE_MESSAGE):
            self._on_idle()


def configure_console(workflow: Any, paths: StudyPaths) -> None:
    """Filter the terminal output of Snakemake's `workflow`, and print the answer if it is idle."""

    def report_idle() -> None:
        if _is_ordinary_run(workflow):
            print("Nothing to be done: the results are up to date.")
            print_answer(workflow, paths)

    if not workflow.is_main_process:
        return
    if terminal_handler := logging.getHandlerByName(TERMINAL_HANDLER_NAME):
        # First, because Snakemake's own filter drops the event that starts the execution.
        terminal_handler.filters.insert(0, TerminalFilter(workflow, paths))
    logging.getLogger(SNAKEMAKE_LOGGER_NAME).addHandler(_IdleHandler(report_idle))


def print_answer(workflow: Any, paths: StudyPaths) -> None:
    """Print the report's path and then the answer, if a target of `workflow` needs the report."""
    if workflow.touch or not any(job.rule.name == REPORT_RULE_NAME for job in workflow.dag.jobs):
        return
    from skillbench.analysis.records import Analysis
    from skillbench.analysis.summary import generate_answer_lines

    with exit_on_user_error():
        analysis = load_record(Analysis, paths.verdict_file)
    markdown_path = paths.report_file.with_suffix(".md")
    print(f"The report is {paths.report_file}, and in short {markdown_path}.\n")
    print(replace_control_characters("\n".join(generate_answer_lines(analysis))), flush=True)


def _is_ordinary_run(workflow: Any) -> bool:
    """Return whether `workflow` executes jobs, with its hooks and without extra output."""
    output = workflow.output_settings
    execution = workflow.execution_settings
    has_extra_output = output.verbose or output.debug_dag or output.printshellcmds
    return bool(execution) and not (output.dryrun or has_extra_output or execution.no_hooks)
