"""Check a task with its two controls: its solution must pass, and the untouched task must not."""

import re
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from skillbench.errors import UserError
from skillbench.graders.command.criteria import PassCriteria
from skillbench.graders.command.execution import SolutionRun, TaskExecutor
from skillbench.graders.command.observation import (
    REWARD_FILE_NAMES,
    Observation,
    describe_termination,
    extract_last_error,
)
from skillbench.graders.command.script_files import SCRIPT_SUFFIXES, list_files
from skillbench.sandbox.process import ProcessResult
from skillbench.sandbox.scratch import open_scratch_directory, remove_scratch_directory
from skillbench.text import format_truncated_list

MAX_LOGGED_CHARACTERS = 4_000
UNMONITORED_SUFFIX = re.compile(r"\.(c|cc|cpp|go|java|jl|lua|php|pl|R|rb|rs)")


def run_controls(executor: TaskExecutor, layer_directory: Path | None) -> PassCriteria:
    """Run the controls of the executor's task, and return what a pass looks like.

    If `layer_directory` is set, the packages that the tests install are stored there, provided that
    both controls hold with them. Raise `UserError` if a control fails, or the tests cannot run.
    """
    if layer_directory:
        remove_scratch_directory(layer_directory)
    task = executor.task
    untouched = executor.run_tests(None, new_layer_directory=layer_directory)
    with open_scratch_directory() as snapshot_directory:
        solution = None
        if task.solution_script.is_file():
            solution = executor.run_solution(snapshot_directory)
            for name, reason in solution.not_collected.items():
                raise UserError(f"its solution left {name}, which cannot be kept: {reason}.")
        if layer_directory and layer_directory.is_dir():
            run_tests = partial(executor.run_tests, package_layer_directory=layer_directory)
            try:
                return _check_controls(
                    executor, run_tests(None), solution and run_tests(snapshot_directory), solution
                )
            except UserError:
                # The layer may be the cause, so the controls are repeated without it.
                remove_scratch_directory(layer_directory)
        solved = solution and executor.run_tests(snapshot_directory)
    return _check_controls(executor, untouched, solved, solution)


def _check_controls(
    executor: TaskExecutor,
    untouched: Observation,
    solved: Observation | None,
    solution: SolutionRun | None,
) -> PassCriteria:
    """Return the criteria from the controls, or raise `UserError` if either has the wrong result.

    `solved`, the tests on the work of `solution`, is None without a solution.
    """
    task = executor.task
    if untouched.machine_fault:
        raise UserError(f"its tests cannot be run: {untouched.machine_fault}.")
    if not solved:
        _check_tests_can_run(executor, untouched)
    mentions_reward_file = _mentions_reward_file(task.test_script.parent)
    criteria = PassCriteria.from_controls(
        untouched,
        solved,
        expects_reward_file=task.environment is not None
        or (untouched.process.exit_code == 0 and mentions_reward_file),
        mentions_reward_file=mentions_reward_file,
    )
    if solved and solution and (assessment := criteria.assess_observation(solved)).reward < 1:
        _log_output(f"{task.id}: {task.solution_script.name}", solution.process)
        _log_output(f"{task.id}: the tests on the solution", solved.process)
        causes = [assessment.failure, *_generate_causes(solved, solution)]
        raise UserError(
            f"its solution does not pass the task's own tests (reward {assessment.reward:g}): "
            f"{'; '.join(filter(None, causes)) or 'a pass needs a reward of 1'}."
        )
    # Not the assessment, whose other conditions would excuse tests that give a pass for no work.
    if criteria.read_reward(untouched) >= 1:
        _log_output(f"{task.id}: the tests on the untouched task", untouched.process)
        raise UserError(
            "its tests pass on the untouched workspace, so a run that does nothing would pass."
        )
    final_line = _find_final_line(task.test_script.parent, solved) if solved else ""
    return criteria.model_copy(update={"final_line": final_line, "has_solution": bool(solved)})


def _find_final_line(tests_directory: Path, solved: Observation) -> str:
    """Return the last line of the output in `solved` if a test program has it as a literal, or "".

    Only languages without a monitor count. In those, no other evidence shows an early exit.
    """
    line = solved.output.strip().rpartition("\n")[2].strip()
    literal = re.compile(rf"""["']{re.escape(line)}(\\n)?["']""".encode())
    sources = (
        path
        for path in list_files(tests_directory).values()
        if UNMONITORED_SUFFIX.fullmatch(path.suffix)
    )
    return line if line and any(literal.search(path.read_bytes()) for path in sources) else ""


def _generate_causes(solved: Observation, solution: SolutionRun) -> Iterator[str]:
    """Yield a clause for each likely reason why the tests on the solution, `solved`, failed."""
    yield solved.machine_fault
    if unreachable_hosts := solved.list_events("unreachable_host"):
        yield f"the tests could not reach {format_truncated_list(unreachable_hosts)}"
    if solution.process.exit_code != 0:
        last_error = extract_last_error(solution.process.output)
        yield f"solve.sh {describe_termination(solution.process)} ({last_error})"
    if solution.failed_hosts:
        yield f"solve.sh could not reach {format_truncated_list(solution.failed_hosts)}"
    if failed_tests := solved.list_tests("failed"):
        yield f"{failed_tests[0]} failed ({solved.results[failed_tests[0]].evidence})"
        return
    if last_error := extract_last_error(solved.process.output):
        yield f"the tests printed {last_error!r}"
    if refused_hosts := solved.list_events("refused_host"):
        yield f"the tests were refused {format_truncated_list(refused_hosts)} (see allowed_hosts)"


def _check_tests_can_run(executor: TaskExecutor, untouched: Observation) -> None:
    """Raise `UserError` for a fault of the tests that no work could avoid, seen in `untouched`.

    A solution would reveal any such fault. Without one, a missing command or module counts unless
    the task's prompt or inputs name it, since the agent may then be meant to write it.
    """
    task = executor.task
    task_text = " ".join([task.prompt, *executor.inputs])

    def is_named_by_task(name: str) -> bool:
        return bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", task_text))

    test_names = list_files(task.test_script.parent)
    process = untouched.process
    errors = [executor.check_test_syntax(), *untouched.events.get("usage_error", {}).values()]
    errors += [f"{host} could not be reached" for host in untouched.list_events("unreachable_host")]
    if process.exit_code is None or process.exceeded_limit:
        errors.append(f"they {describe_termination(process)} on the untouched workspace")
    for kind, message in (
        ("missing_command", "{}: command not found"),
        ("missing_module", "No module named {}"),
    ):
        names = untouched.list_events(kind)
        errors += [message.format(name) for name in names if not is_named_by_task(name)]
    errors += [
        f"pytest found no {path}"
        for path in untouched.list_events("missing_path")
        if Path(path).name in test_names or path.startswith(f"/{task.tests_name}/")
    ]
    errors.append(untouched.find_reward_error())
    if first_error := next(filter(None, errors), ""):
        _log_output(f"{task.id}: the tests on the untouched task", process)
        advice = ""
        if not task.image:
            advice = (
                " They have no network, and only the system's programs and the Python packages in "
                "`agent_env`."
            )
        raise UserError(f"its tests cannot be run ({first_error}).{advice}")


def _mentions_reward_file(tests_directory: Path) -> bool:
    """Return whether a script in `tests_directory` names a reward file."""
    scripts = (
        path for path in list_files(tests_directory).values() if path.suffix in SCRIPT_SUFFIXES
    )
    return any(
        name.encode() in script.read_bytes() for script in scripts for name in REWARD_FILE_NAMES
    )


def _log_output(title: str, process: ProcessResult) -> None:
    """Write the end of the output of `process` to standard error, which is the job's log."""
    print(f"--- {title}\n{process.output[-MAX_LOGGED_CHARACTERS:]}", file=sys.stderr)
