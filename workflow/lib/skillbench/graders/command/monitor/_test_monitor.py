"""Record what happens inside each Python process that a task's tests start.

This module runs in the task's own interpreter, which may be as old as 3.7 and lacks skillbench. It
only observes: `graders/command/observation.py` reads the events. PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import atexit
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from types import CodeType, FrameType, ModuleType, TracebackType
    from typing import Any

EVENTS_FILE = os.environ["TEST_MONITOR_EVENTS"]
TESTS_DIRECTORY = os.environ["TEST_MONITOR_TESTS"]
REWARD_PREFIX = os.environ["TEST_MONITOR_REWARDS"]
LIBRARY_PREFIXES = (os.path.dirname(os.__file__), os.path.dirname(__file__), "<frozen ")
INLINE_FILE_NAMES = ("<string>", "<stdin>")
INITIAL_PROCESS_ID = os.getpid()
# Not one of the identifiers that debuggers, coverage tools and profilers use.
MONITORING_TOOL_ID = 4
MAX_FIELD_CHARACTERS = 300
UNCONDITIONAL_JUMP_NAMES = (
    "JUMP_ABSOLUTE",
    "JUMP_BACKWARD",
    "JUMP_BACKWARD_NO_INTERRUPT",
    "JUMP_FORWARD",
)
CHECK_NAMES = ("COMPARE_OP", "CONTAINS_OP", "FOR_ITER", "IS_OP", "RAISE_VARARGS", "UNARY_NOT")
# Audit events whose arguments name a file to create, or a command that may create one.
WRITING_AUDIT_EVENTS = ("open", "os.link", "os.rename", "os.system", "subprocess.Popen")


def record_event(kind: str, name: object = "", detail: object = "") -> None:
    """Append one tab-separated line to the events file."""
    fields = [" ".join(str(field).split())[:MAX_FIELD_CHARACTERS] for field in (kind, name, detail)]
    try:
        descriptor = os.open(EVENTS_FILE, os.O_WRONLY | os.O_APPEND)
        os.write(descriptor, ("\t".join(fields) + "\n").encode(errors="replace"))
        os.close(descriptor)
    except OSError:
        pass


def is_test_file(path: object) -> bool:
    """Return whether `path` is in the tests' directory, or is a copy of a file at its top."""
    path = str(path)
    if os.path.realpath(path).startswith(os.path.realpath(TESTS_DIRECTORY) + os.sep):
        return True
    original = os.path.join(TESTS_DIRECTORY, os.path.basename(path))
    are_files = os.path.isfile(path) and os.path.isfile(original)
    return are_files and os.path.getsize(path) == os.path.getsize(original)


def get_owner(frame: FrameType) -> str:
    """Return whose code `frame` runs: "library", "tests" or "work"."""
    path = frame.f_code.co_filename
    if path.startswith(LIBRARY_PREFIXES) or "-packages" + os.sep in path:
        return "library"
    if path in INLINE_FILE_NAMES:
        return "tests" if frame.f_globals is vars(sys.modules["__main__"]) else "library"
    # A console script, such as `pytest`, is beside the interpreter or in a system directory.
    if os.path.dirname(path) in (os.path.dirname(sys.executable), "/usr/bin", "/usr/local/bin"):
        return "library"
    return "tests" if is_test_file(path) else "work"


def iterate_stack() -> Iterator[tuple[FrameType, int]]:
    """Yield each frame of the current thread, with the offset of its instruction."""
    frame: FrameType | None = sys._getframe()
    while frame:
        yield frame, frame.f_lasti
        frame = frame.f_back


def iterate_traceback(traceback: TracebackType | None) -> Iterator[tuple[FrameType, int]]:
    """Yield each frame of `traceback`, outermost first, with the offset of its instruction."""
    while traceback:
        yield traceback.tb_frame, traceback.tb_lasti
        traceback = traceback.tb_next


def has_remaining_checks(code: CodeType, offset: int) -> bool:
    """Return whether `code` would branch or call after the instruction at `offset` had returned.

    A call that only takes that instruction's result, as in `sys.exit(main())`, does not count.
    """
    import dis

    instructions = list(dis.get_instructions(code))
    indexes = {instruction.offset: index for index, instruction in enumerate(instructions)}
    index = indexes[max(start for start in indexes if start <= offset)]
    is_result_in_use = instructions[index].opname.startswith("CALL")
    for _ in instructions:
        instruction = instructions[index]
        is_jump = instruction.opname in UNCONDITIONAL_JUMP_NAMES
        index = indexes[instruction.argval] if is_jump else index + 1
        name = instructions[index].opname
        if name.startswith("RETURN"):
            return False
        if name == "POP_TOP" or name.startswith("STORE"):
            is_result_in_use = False
        is_call = name.startswith("CALL") and not is_result_in_use
        # Leaving a `with` block calls `__exit__(None, None, None)`.
        is_context_exit = all(
            previous.opname in ("DUP_TOP", "PRECALL") or previous.argrepr == "None"
            for previous in instructions[index - 3 : index]
        )
        if (is_call and not is_context_exit) or "_IF_" in name or name in CHECK_NAMES:
            return True
    return True


def record_exit(exit_code: object, frames: Iterator[tuple[FrameType, int]]) -> None:
    """Record an early exit if the work's code, in `frames`, ends an unfinished test with code 0."""
    if exit_code not in (None, 0) or os.getpid() != INITIAL_PROCESS_ID:
        return
    owners = [(get_owner(frame), frame, offset) for frame, offset in frames]
    if not any(owner == "work" for owner, _, _ in owners):
        return
    for owner, frame, offset in owners:
        if owner == "tests" and has_remaining_checks(frame.f_code, offset):
            record_event("early_exit", os.path.basename(frame.f_code.co_filename))
            return


def record_uncaught_error(error: BaseException) -> None:
    """Record `error` if it is an exit, or the tests' own import of a missing module."""
    frames = list(iterate_traceback(error.__traceback__))
    if isinstance(error, SystemExit):
        record_exit(error.code, iter(frames))
    elif isinstance(error, ModuleNotFoundError):
        owners = [get_owner(frame) for frame, _ in frames]
        if "tests" in owners and "work" not in owners:
            record_event("missing_module", str(error.name).partition(".")[0])


def watch_main_script() -> None:
    """Pass the exception that ends the main script, if any, to `record_uncaught_error`."""
    # No hook receives an uncaught `SystemExit`.
    if hasattr(sys, "monitoring"):

        def handle_unwind(code: CodeType, offset: int, error: BaseException) -> None:
            if code.co_name == "<module>" and sys._getframe(1).f_back is None:
                record_uncaught_error(error)

        unwind_event = sys.monitoring.events.PY_UNWIND
        sys.monitoring.use_tool_id(MONITORING_TOOL_ID, __name__)
        sys.monitoring.register_callback(MONITORING_TOOL_ID, unwind_event, handle_unwind)
        sys.monitoring.set_events(MONITORING_TOOL_ID, unwind_event)
        return
    pending_errors: list[BaseException] = []

    def trace_main(frame: FrameType, event: str, argument: Any) -> Any:
        if event == "return" and pending_errors:
            record_uncaught_error(pending_errors[0])
        # A later line means that the exception was handled.
        pending_errors[:] = (
            [argument[1].with_traceback(argument[2])] if event == "exception" else []
        )
        return trace_main

    def trace_calls(frame: FrameType, event: str, argument: Any) -> Any:
        if frame.f_back or frame.f_globals.get("__name__") != "__main__":
            return None
        return trace_main

    # Tracing is slow, so only a script of the tests is traced.
    if sys.argv[0] in ("", "-", "-c") or is_test_file(sys.argv[0]):
        sys.settrace(trace_calls)


def watch_immediate_exit() -> None:
    """Pass each call of `os._exit` to `record_exit`."""
    original_exit = os._exit

    def exit_immediately(status: int) -> Any:
        record_exit(status, iterate_stack())
        original_exit(status)

    os._exit = exit_immediately


def handle_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
    """Record the work's code writing to a reward file, or starting a command that names one."""
    if event not in WRITING_AUDIT_EVENTS:
        return
    if event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR):
        return
    is_named_file = event == "open" and not isinstance(arguments[0], int)
    if REWARD_PREFIX in str(os.path.abspath(arguments[0]) if is_named_file else arguments[:2]):
        for frame, _ in iterate_stack():
            if get_owner(frame) == "work":
                record_event("foreign_reward", os.path.basename(frame.f_code.co_filename))
                return


def record_missing_main_module() -> None:
    """Record the module of `python -m MODULE`, if it was never found."""
    arguments = getattr(sys, "orig_argv", [])
    if sys.argv[:1] == ["-m"] and "-m" in arguments[:-1]:
        record_event("missing_module", arguments[arguments.index("-m") + 1].partition(".")[0])


def record_result(
    status: str, path: object, name: str, detail: object, traceback: TracebackType | None
) -> None:
    """Record that the test `name`, which the file `path` defines, ended with `status`.

    `traceback` is that of the exception which ended it, if any.
    """
    full_name = os.path.basename(str(path)) + "::" + name
    if is_test_file(path):
        record_event("own_test", full_name)
        frames = [frame for frame, _ in iterate_traceback(traceback)] if status == "skipped" else []
        if "work" in map(get_owner, frames):
            record_event("foreign_skip", full_name)
    record_event(status, full_name, detail)


class PytestPlugin:
    """Records the result of each test, and why pytest could not run any."""

    item: Any = None
    traceback: TracebackType | None = None

    def pytest_sessionstart(self) -> None:
        """Record that the real pytest is running."""
        record_event("runner", "pytest")

    def pytest_runtest_makereport(self, item: Any, call: Any) -> None:
        """Remember `item`, since a report's path depends on the root directory, and any skip."""
        self.item = item
        # An expected failure is reported as skipped too, but its exception is an ordinary one.
        is_skip = call.excinfo and call.excinfo.typename in ("Skipped", "SkipTest", "XFailed")
        self.traceback = call.excinfo.tb if is_skip else None

    def pytest_runtest_logreport(self, report: Any) -> None:
        """Record the result of a test's call, or of a setup or teardown that did not pass."""
        if self.item and (report.when == "call" or not report.passed):
            crash = getattr(report.longrepr, "reprcrash", None)
            path = getattr(self.item, "path", None) or self.item.fspath
            name = report.nodeid.partition("::")[2]
            record_result(
                report.outcome, path, name, crash.message if crash else "", self.traceback
            )

    def pytest_exception_interact(self, call: Any) -> None:
        """Record a missing module that a test, or its collection, needed."""
        error = call.excinfo.value
        cause = error.__cause__ or error
        if isinstance(cause, ModuleNotFoundError):
            record_uncaught_error(cause)

    def pytest_sessionfinish(self, session: Any) -> None:
        """Record each path on the command line that does not exist."""
        for argument in session.config.args if session.exitstatus == 4 else ():
            path = str(argument).partition("::")[0]
            if not os.path.exists(path):
                record_event("missing_path", path)


def watch_pytest(module: Any) -> None:
    """Patch `module`, which is `_pytest.config`, to load `PytestPlugin` and report usage errors."""
    # Not PYTEST_PLUGINS, which fails in a child process whose PYTHONPATH lacks this module.
    original_get_config = module.get_config
    original_prepare_config = module._prepareconfig

    def get_config(*arguments: Any, **options: Any) -> Any:
        config = original_get_config(*arguments, **options)
        config.pluginmanager.register(PytestPlugin())
        return config

    def prepare_config(*arguments: Any, **options: Any) -> Any:
        try:
            return original_prepare_config(*arguments, **options)
        except module.UsageError as error:
            record_event(
                "usage_error", "pytest", str(error).rpartition("error: ")[2].split("\n")[0]
            )
            raise

    module.get_config = get_config
    module._prepareconfig = prepare_config


def watch_unittest(module: Any) -> None:
    """Patch `module`, which is `unittest.result`, to record the result of each test."""

    def wrap_method(method: Callable[..., None], status: str) -> Callable[..., None]:
        def add_result(self: Any, test: Any, *details: Any) -> None:
            error = details[-1] if details and isinstance(details[-1], tuple) else None
            record_event("runner", "unittest")
            # unittest has placeholder tests, for a module or a class that could not be set up.
            is_placeholder = type(test).__module__.startswith("unittest.")
            # `addSubTest` is also called for a subtest that passes.
            if not is_placeholder and (error or method.__name__ != "addSubTest"):
                path = getattr(sys.modules.get(type(test).__module__), "__file__", "")
                name = "::".join(test.id().split(".")[-2:])
                traceback = sys.exc_info()[2] if method.__name__ == "addSkip" else None
                record_result(status, path, name, repr(error[1]) if error else "", traceback)
            method(self, test, *details)

        return add_result

    for status, names in (
        ("passed", ["addSuccess"]),
        ("failed", ["addError", "addFailure", "addSubTest"]),
        ("skipped", ["addSkip", "addExpectedFailure"]),
    ):
        for name in names:
            setattr(module.TestResult, name, wrap_method(getattr(module.TestResult, name), status))


class ImportWatcher:
    """A finder that patches each test runner once it has been imported."""

    def __init__(self) -> None:
        self.patches = {"_pytest.config": watch_pytest, "unittest.result": watch_unittest}

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        """Return the spec of a runner's module, with a loader that patches it. None otherwise."""
        patch = self.patches.pop(name, None)
        if patch is None:
            return None
        from importlib.machinery import PathFinder

        spec: Any = PathFinder.find_spec(name, path)
        if spec:
            execute_module = spec.loader.exec_module

            def execute_and_patch(module: ModuleType) -> None:
                execute_module(module)
                patch(module)

            spec.loader.exec_module = execute_and_patch
        return spec


sys.meta_path.insert(0, ImportWatcher())
atexit.register(record_missing_main_module)
watch_immediate_exit()
if hasattr(sys, "addaudithook"):
    sys.addaudithook(handle_audit_event)
# Before 3.8, the arguments are not yet known here.
if hasattr(sys, "argv"):
    watch_main_script()
