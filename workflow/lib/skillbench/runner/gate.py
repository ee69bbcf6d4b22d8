"""The gate: checks on the first task's first run in each arm, which must pass before further runs.

The setup checks, on isolation and the grader, must pass in every arm. The checks on the agent's
work must pass in only one: that shows that the task is feasible here, and a failure in another arm
is a valid observation.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from pydantic import Field

from skillbench.agents.registry import create_agent
from skillbench.agents.transcript_cache import load_run_transcript
from skillbench.records import FrozenModel, Record
from skillbench.runner.contamination import find_contamination
from skillbench.store.records import Attempt, RunRecord
from skillbench.study.arms import Arm
from skillbench.study.plan import Plan, TaskAssignment
from skillbench.study.run_id import RunId
from skillbench.text import format_single_line

TOLERANCE_TOKENS = 100
FAILURE_PHRASES = {
    "completed_with_sane_tokens": "a run did not complete, or its prompt had the wrong size",
    "no_skill_tool": "a run used a skill that is not its arm's",
    "tools_used": "the agent used no tools",
    "scorer_ran": "the work could not be graded",
    "nothing_foreign": "a run had instructions that its arm should not have",
}
"""By check name. The other checks are the graders', on their expected outputs."""
MISSING_OUTPUT_PHRASE = "the expected output is missing"

type ProblemsByCheck = dict[str, str]
"""One run's problem messages by check name. An empty message means that the check passed."""


class GateCheck(FrozenModel):
    """The result of one named check, over all arms."""

    name: str
    passed: bool
    problems: dict[str, str]
    """Messages by run. A work check passes despite these if one arm passed all work checks."""


class GateResult(Record):
    """`gate.json`: the result of every check, and whether the study may continue."""

    rehearsal: bool
    passed: bool
    checks: tuple[GateCheck, ...]
    repeated_runs: tuple[str, ...] = Field(alias="redone")
    """The gate runs of which an earlier attempt was superseded."""
    is_setup_valid: bool = Field(default=True, alias="clean")
    """Whether the checks on isolation and on the grader passed in every arm."""
    accepted: bool = False
    """Whether `accept_gate` let the study continue although no arm's work passed."""


@dataclass(frozen=True)
class GateAssessment:
    """The grader's findings on one gate run. An empty string means that there is no problem."""

    deliverables: Mapping[str, str]
    """The problem with each expected output, by check name."""
    grader_error: str
    """The exception that the grader raised."""
    unfinished_reason: str
    """Why the grader could not finish measuring the submission, such as code that never exits."""
    is_open_ended: bool
    """Whether the task can be solved without tools, or by files with any name."""


def compute_gate_result(
    plan: Plan, records: Mapping[RunId, RunRecord], assessments: Mapping[RunId, GateAssessment]
) -> GateResult:
    """Evaluate every gate check on `records`, which has one run for each arm.

    The gate passes if no arm has a setup problem (isolation, token counts or a grader error), and
    either `accept_gate` is set or at least one arm passes all work checks (outcome, tool use,
    measurement and deliverables). A failure is returned, not raised.
    """
    contamination = find_contamination(plan, records)
    attempts_by_arm = {run.arm: record.attempt for run, record in records.items()}
    setup_problems: dict[str, ProblemsByCheck] = {}
    work_problems: dict[str, ProblemsByCheck] = {}
    for run, record in records.items():
        assessment = assessments[run]
        config_file_problems = _find_config_file_problems(record.attempt, assessment)
        setup_problems[str(run)] = {
            "completed_with_sane_tokens": "; ".join(
                _find_token_problems(plan, run, attempts_by_arm)
            ),
            "no_skill_tool": "; ".join(_find_skill_problems(plan, record)),
            "scorer_ran": assessment.grader_error,
            "nothing_foreign": "; ".join([*config_file_problems, *contamination[run]]),
        }
        work_problems[str(run)] = _find_work_problems(record.attempt, assessment)

    has_successful_arm = any(not any(problems.values()) for problems in work_problems.values())
    is_setup_valid = not any(any(problems.values()) for problems in setup_problems.values())
    is_accepted = is_setup_valid and not has_successful_arm and plan.config.accept_gate
    check_names = (
        "completed_with_sane_tokens",
        "no_skill_tool",
        "tools_used",
        *next(iter(assessments.values())).deliverables,
        "scorer_ran",
        "nothing_foreign",
    )
    return GateResult(
        rehearsal=plan.is_rehearsal,
        passed=is_setup_valid and (has_successful_arm or is_accepted),
        checks=tuple(
            _summarize_check(name, setup_problems, work_problems, has_successful_arm)
            for name in check_names
        ),
        repeated_runs=tuple(str(run) for run, record in records.items() if record.redo_count),
        is_setup_valid=is_setup_valid,
        accepted=is_accepted,
    )


def format_gate_result(gate: GateResult) -> str:
    """Describe `gate`, which has passed, with a line for each run that had a problem."""
    if gate.accepted:
        summary = "The gate: no arm did the first task, but `accept_gate` lets the study go on."
    else:
        summary = (
            "The gate passed: the arms are isolated, and the first task can be done and graded."
        )
    problems_by_run: defaultdict[str, list[str]] = defaultdict(list)
    for check in gate.checks:
        for run, problem in check.problems.items():
            problems_by_run[run].append(format_single_line(problem).rstrip("."))
    lines = [
        f"  {run} counts as a result, although: {'; '.join(problems)}."
        for run, problems in problems_by_run.items()
    ]
    return "\n".join([summary, *lines])


def format_gate_failure(gate: GateResult) -> str:
    """Return a one-line error with the failed checks of `gate`, the first problem and a remedy.

    `gate` must have at least one failed check.
    """
    failed_checks = [check for check in gate.checks if not check.passed]
    run, problem = next(iter(failed_checks[0].problems.items()))
    failures = dict.fromkeys(
        FAILURE_PHRASES.get(check.name, MISSING_OUTPUT_PHRASE) for check in failed_checks
    )
    if gate.is_setup_valid:
        remedy = (
            "No arm did the first task, so it may be broken: read those runs' transcripts. If the "
            "task is valid, set `accept_gate` to true to continue with those runs included."
        )
    else:
        remedy = f"Fix the cause. To repeat that run, pass --force results/runs/{run}/run.json"
    return (
        f"The gate, which checks each arm's first run, failed: {'; '.join(failures)} "
        f"({run}: {problem}). No further run was paid for. {remedy}"
    )


def _summarize_check(
    name: str,
    setup_problems: Mapping[str, ProblemsByCheck],
    work_problems: Mapping[str, ProblemsByCheck],
    has_successful_arm: bool,
) -> GateCheck:
    """Combine every run's problems for the check `name`. Both mappings are keyed by run.

    A setup problem always fails the check. A work problem fails it unless `has_successful_arm`,
    which is whether some arm has no work problem in any check.
    """
    messages: dict[str, str] = {}
    has_passed = True
    for run in setup_problems:
        setup_problem = setup_problems[run].get(name, "")
        work_problem = work_problems[run].get(name, "")
        if setup_problem or work_problem:
            messages[run] = "; ".join(filter(None, (work_problem, setup_problem)))
        if setup_problem or (work_problem and not has_successful_arm):
            has_passed = False
    return GateCheck(name=name, passed=has_passed, problems=messages)


def _find_work_problems(attempt: Attempt, assessment: GateAssessment) -> ProblemsByCheck:
    """Return the problems with the attempt's outcome, tool use, measurement and deliverables."""
    is_completed = attempt.outcome == "completed"
    return {
        "completed_with_sane_tokens": "" if is_completed else f"its outcome was {attempt.outcome}",
        "tools_used": "" if assessment.is_open_ended else _find_tool_use_problem(attempt),
        "scorer_ran": assessment.unfinished_reason,
        **assessment.deliverables,
    }


def _find_tool_use_problem(attempt: Attempt) -> str:
    """Return "" if the agent called a tool and took at least two turns.

    Otherwise return a message with its tool call and turn counts.
    """
    call_count = sum(attempt.tool_calls.values())
    if call_count and attempt.turns > 1:
        return ""
    return f"{call_count} tool calls in {attempt.turns} turn(s)"


def _find_config_file_problems(attempt: Attempt, assessment: GateAssessment) -> Iterator[str]:
    """Yield a message if the final workspace has configuration files that the agent would load.

    Yield nothing if `assessment.is_open_ended`, since such a task may produce files of any name.
    """
    if attempt.agent_config_files and not assessment.is_open_ended:
        yield f"the working directory contained {', '.join(attempt.agent_config_files)}"


def _find_token_problems(
    plan: Plan, run: RunId, attempts_by_arm: Mapping[str, Attempt]
) -> Iterator[str]:
    """Yield a message for each anomaly in the first-turn token count of `run`.

    The count must be positive, and differ from that of each control arm with the same model and
    effort by about the size of the skills.
    """
    attempt = attempts_by_arm[run.arm]
    arm = plan.get_arm(run.task, run.arm)
    if attempt.first_turn_tokens <= 0:
        # The API rejects a prompt that is too long before it counts any token.
        if attempt.outcome == "completed":
            yield "the API reported no tokens for its first turn"
        return
    for control_name in (pair.control for pair in plan.pairs if pair.arm == run.arm):
        control = plan.get_arm(run.task, control_name)
        control_tokens = attempts_by_arm[control.name].first_turn_tokens
        if control_tokens <= 0 or (control.model, control.effort) != (arm.model, arm.effort):
            continue
        lower_bound, upper_bound = _estimate_token_difference(arm, control, plan.tasks[run.task])
        added_tokens = attempt.first_turn_tokens - control_tokens
        if not lower_bound <= added_tokens <= upper_bound:
            yield (
                f"its first turn has {added_tokens:+,} tokens against {control.name}, "
                f"where {lower_bound:+,.0f} to {upper_bound:+,.0f} were expected"
            )


def _estimate_token_difference(
    arm: Arm, control: Arm, assignment: TaskAssignment
) -> tuple[float, float]:
    """Return lower and upper bounds on the first-turn tokens of `arm` minus those of `control`."""
    if arm.treatment == control.treatment:
        return -TOLERANCE_TOKENS, TOLERANCE_TOKENS
    arm_min, arm_max = create_agent(arm.agent).estimate_skill_tokens(arm, assignment)
    control_min, control_max = create_agent(control.agent).estimate_skill_tokens(
        control, assignment
    )
    return -TOLERANCE_TOKENS + arm_min - control_max, TOLERANCE_TOKENS + arm_max - control_min


def _find_skill_problems(plan: Plan, record: RunRecord) -> Iterator[str]:
    """Yield a message if the run called a skill tool that `plan` does not offer.

    Also yield one for each loaded skill that is not built in, the arm's or the workspace's.
    """
    arm = plan.get_arm(record.task, record.arm)
    # If every arm has the tool, a call that loads nothing is the agent's choice and not a leak.
    if not plan.has_skill_tool:
        tool_calls = load_run_transcript(plan.paths, record).tool_calls
        if skill_call := next((call for call in tool_calls if call.tool_kind == "skill"), None):
            yield f"it called the {skill_call.tool} tool"
    agent = create_agent(arm.agent)
    has_workspace_skills = plan.tasks[record.task].has_agent_config
    for skill_id in record.attempt.skills_loaded:
        name = skill_id.lstrip("/")
        is_expected = name in agent.builtin_skill_ids or any(
            skill.has_command([name]) for skill in arm.skills
        )
        if not (is_expected or (has_workspace_skills and ":" not in name)):
            yield f"it loaded the skill {skill_id}"
