"""Which of Snakemake's lines reach the terminal."""

import logging
from types import SimpleNamespace

import pytest

from skillbench.store.halt import record_halt
from skillbench.workflow.console import TerminalFilter
from support.plans import PATHS

pytestmark = pytest.mark.usefixtures("working_directory")


def create_started_filter(**output_options):
    defaults = dict.fromkeys(("dryrun", "verbose", "debug_dag", "printshellcmds"), False)
    workflow = SimpleNamespace(
        output_settings=SimpleNamespace(**defaults | output_options),
        execution_settings=SimpleNamespace(no_hooks=False),
    )
    terminal_filter = TerminalFilter(workflow, PATHS)
    is_shown(terminal_filter, "Workflow has started!", event="workflow_started")
    return terminal_filter


def is_shown(terminal_filter, message, **fields):
    record = logging.makeLogRecord({"msg": message, "levelno": logging.INFO} | fields)
    return terminal_filter.filter(record)


@pytest.mark.parametrize(
    ("options", "expected"), [({}, False), ({"dryrun": True}, True), ({"verbose": True}, True)]
)
def test_routine_line_is_hidden_only_in_ordinary_run(options, expected):
    assert is_shown(create_started_filter(**options), "Building DAG of jobs...") is expected


def test_warnings_signals_cluster_jobs_and_later_report_are_shown():
    terminal_filter = create_started_filter()
    assert is_shown(terminal_filter, "No SLURM account given", levelno=logging.WARNING)
    assert is_shown(terminal_filter, "Terminating processes on user request")
    assert is_shown(terminal_filter, "Job 1", pathname="snakemake_executor_plugin_slurm/a.py")
    assert not is_shown(terminal_filter, "Elapsed time: 0:01")
    assert is_shown(terminal_filter, "Report created: report.html.")


def test_job_error_is_hidden_only_if_halt_message_explains_it():
    terminal_filter = create_started_filter()
    assert is_shown(terminal_filter, "CalledProcessError in file", levelno=logging.ERROR)
    record_halt(PATHS, "no credit.")
    assert not is_shown(terminal_filter, "CalledProcessError in file", levelno=logging.ERROR)
    assert is_shown(terminal_filter, "MissingOutputException", levelno=logging.ERROR)
