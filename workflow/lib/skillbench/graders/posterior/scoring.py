"""Compute a score from a submission's code, its measurement and the judge's reply.

This is the fast stage of grading: it runs no code and opens no draws.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from skillbench.graders.posterior.answers import Tolerance, compare_answers, find_mistyped_data
from skillbench.graders.posterior.criteria import (
    MIN_SOUND_POINTS,
    CriterionScore,
    score_convergence,
    score_model_produced,
)
from skillbench.graders.posterior.program import ProgramAnalysis
from skillbench.graders.posterior.provenance import create_provenance_finding
from skillbench.graders.posterior.records import CRITERIA, Judgement, Measurement
from skillbench.graders.posterior.rubric import Rubric, RubricStep
from skillbench.graders.posterior.script import ScriptIndex
from skillbench.graders.posterior.sources import SCRIPT_FILE, parse_with_local_modules
from skillbench.graders.records import QUALITY, Answer, Check, Finding, Score

COMMON_PRACTICES = [
    RubricStep.model_construct(check="labelled", text="labelled coordinates and dimensions"),
    RubricStep.model_construct(check="nutpie", text="nutpie"),
    RubricStep.model_construct(check="seed", text="a seed"),
    RubricStep.model_construct(check="saves_first", text="saving before post-processing"),
    RubricStep.model_construct(check="diagnostics", text="diagnostics"),
]
TOTAL_WITHOUT_PRACTICES = "total_without_best_practices"
# For a model that no static check can assess: neither right nor wrong, and equal in every arm.
UNDECIDED_POINTS = 3
WRONG_ANSWER_POINTS = 1
NO_ANSWERS_NOTE = "The answer: the task names no `answers:` in its task.yaml."


class ScoringRules(NamedTuple):
    """The rubric and tolerances that a task's submissions are scored against."""

    rubric: Rubric
    tolerances: Mapping[str, Tolerance]
    """By answer name."""


def compute_score(
    sources: Mapping[str, str],
    measurement: Measurement,
    rules: ScoringRules,
    judgements: Sequence[Judgement | None] = (),
) -> Score:
    """Score the four `CRITERIA` of a submission. `sources` maps its Python files to their code.

    `judgements` is empty if no reply was requested from the judge, and contains None if the reply
    is missing.
    """
    script = _index_sources(tuple(sources.items()))
    if script is None:
        return _score_without_script(measurement, has_script_file=SCRIPT_FILE in sources)
    program = ProgramAnalysis(script, measurement)
    has_usable_draws = measurement.diagnostics is not None and not measurement.findings
    answers: list[Answer] = []
    findings: list[Finding] = []
    if has_usable_draws:
        answers, findings = _check_answers(measurement, rules.tolerances, sources)
    is_verified = has_usable_draws and not findings and measurement.reference is not None
    checks = [
        _evaluate_step(step, program, is_verified=is_verified)
        for step in rules.rubric.steps
        if step.check
    ]

    appropriateness = _score_appropriateness(program, checks, judgements, is_verified=is_verified)
    may_have_usable_draws = has_usable_draws or (measurement.timed_out and not measurement.findings)
    if findings:
        appropriateness = _cap_wrong_answer(
            appropriateness, findings[0], has_judge=bool(judgements)
        )
    elif rules.tolerances and may_have_usable_draws and not is_verified:
        # The answers were not compared, so they could be either right or wrong.
        lower, upper = appropriateness.possible_range
        bounds = (min(lower, WRONG_ANSWER_POINTS), upper if judgements else 5)
        appropriateness = appropriateness._replace(bounds=bounds)

    practice_checks = [
        Check(name=practice.text, passed=bool(practice.evaluate_check(program)))
        for practice in (*COMMON_PRACTICES, *rules.rubric.practices)
    ]
    criteria = [
        score_model_produced(measurement),
        score_convergence(
            measurement,
            program.model.variables,
            uses_hamiltonian_sampler=script.uses_hamiltonian_sampler,
        ),
        appropriateness,
        _score_checks(practice_checks),
    ]
    details = {
        "answers": tuple(answers),
        "checks": tuple(checks),
        "unchecked": measurement.unchecked + (() if rules.tolerances else (NO_ANSWERS_NOTE,)),
        "instrument": "judge" if any(judgements) else "static",
        "main_file": SCRIPT_FILE,
    }
    score = _build_score(criteria, measurement, findings, is_verified=is_verified)
    return score.model_copy(update=details)


@lru_cache(maxsize=64)
def _index_sources(sources: tuple[tuple[str, str], ...]) -> ScriptIndex | None:
    """Index (path, code) pairs as one script. Return None without a `model.py` that parses."""
    tree = parse_with_local_modules(dict(sources))
    return ScriptIndex(tree) if tree else None


def _score_without_script(measurement: Measurement, *, has_script_file: bool) -> Score:
    """Score a submission whose `model.py` is missing or, if `has_script_file`, does not parse."""
    if not has_script_file:
        return _build_score([CriterionScore(0, "There is no model.py.")] * 4, measurement)
    message = "model.py is not valid Python, so it did not write the stored draws."
    findings = (create_provenance_finding(message),) if measurement.diagnostics else ()
    measurement = measurement.model_copy(update={"findings": findings, "timed_out": False})
    unparsable = CriterionScore(0, "model.py does not parse.")
    criteria = [
        score_model_produced(measurement),
        score_convergence(measurement, (), uses_hamiltonian_sampler=False),
        unparsable,
        unparsable,
    ]
    return _build_score(criteria, measurement).model_copy(update={"main_file": SCRIPT_FILE})


def _build_score(
    criteria: Sequence[CriterionScore],
    measurement: Measurement,
    answer_findings: Sequence[Finding] = (),
    *,
    is_verified: bool = False,
) -> Score:
    """Combine `criteria`, in the order of `CRITERIA`, into a score with metrics and bounds.

    `sound` is False after any finding, an unusable posterior or non-convergence. Otherwise it is
    True if `is_verified` (every answer agrees with the reference), or else None.
    """
    model_produced, convergence, *_ = criteria
    shortfalls = {}
    if model_produced.points < MIN_SOUND_POINTS:
        if not (model_produced.bounds or measurement.findings):
            shortfalls["no usable posterior"] = model_produced.reason
    elif convergence.points < MIN_SOUND_POINTS:
        shortfalls["convergence not shown"] = convergence.reason
    findings = (*measurement.findings, *answer_findings)
    lower = _compute_metrics([criterion.possible_range[0] for criterion in criteria])
    upper = _compute_metrics([criterion.possible_range[1] for criterion in criteria])
    return Score(
        sound=False if findings or shortfalls else is_verified or None,
        metrics=_compute_metrics([criterion.points for criterion in criteria]),
        bounds={name: (lower[name], upper[name]) for name in lower if lower[name] != upper[name]},
        reasons={name: score.reason for name, score in zip(CRITERIA, criteria, strict=True)},
        findings=findings,
        shortfalls=shortfalls,
        diagnostics=measurement.diagnostics,
    )


def _compute_metrics(points: Sequence[int]) -> dict[str, float]:
    """Return the value of every metric by name, from `points` in the order of `CRITERIA`."""
    model_produced, convergence, appropriateness, _ = points
    return {
        # The fifth point of `model_produced` is for a predictive group, which is a matter of style.
        QUALITY: min(model_produced, MIN_SOUND_POINTS) + convergence + appropriateness,
        "total": sum(points),
        TOTAL_WITHOUT_PRACTICES: model_produced + convergence + appropriateness,
        **dict(zip(CRITERIA, points, strict=True)),
    }


def _check_answers(
    measurement: Measurement, tolerances: Mapping[str, Tolerance], sources: Mapping[str, str]
) -> tuple[list[Answer], list[Finding]]:
    """Return the answer elements to report, and findings for wrong answers and mistyped data."""
    answers, findings_by_name = compare_answers(measurement, tolerances)
    findings = [
        _add_source_location(finding, name, sources) for name, finding in findings_by_name.items()
    ]
    if data_finding := find_mistyped_data(measurement):
        findings.append(data_finding)
    return answers, findings


def _add_source_location(finding: Finding, answer_name: str, sources: Mapping[str, str]) -> Finding:
    """Return `finding` with the first file and line that have `answer_name` as a string literal.

    Return it unchanged if `sources` has no such line.
    """
    for file_name, code in sources.items():
        for line_number, line in enumerate(code.split("\n"), 1):
            if f'"{answer_name}"' in line or f"'{answer_name}'" in line:
                return finding.model_copy(update={"file": file_name, "line": line_number})
    return finding


def _evaluate_step(step: RubricStep, program: ProgramAnalysis, *, is_verified: bool) -> Check:
    """Evaluate the static check of `step` on `program`.

    If `is_verified` (every answer agrees with the reference), a failure counts as undecided.
    """
    passed = step.evaluate_check(program)
    if passed or (passed is False and not is_verified):
        return Check(name=step.text, passed=passed)
    reason = "the answers are right" if is_verified else "the model cannot be read in full"
    return Check(name=step.text, passed=None, evidence=f"Not seen in the code, but {reason}.")


def _score_appropriateness(
    program: ProgramAnalysis,
    checks: Sequence[Check],
    judgements: Sequence[Judgement | None],
    *,
    is_verified: bool,
) -> CriterionScore:
    """Score `model_appropriateness` from the judge's reply, or else without it.

    Without a reply, the score is 5 if `is_verified` (every answer agrees with the reference), 0 if
    there is no model, and otherwise from `checks`. If a requested reply is missing, that score is
    provisional with bounds of 0 and 5.
    """
    if judgements and judgements[0]:
        return CriterionScore(judgements[0].score, judgements[0].reasoning)
    if is_verified:
        score = CriterionScore(5, "Every answer agrees with the reference posterior.")
    elif not (
        program.likelihoods or program.script.uses_other_inference_library or program.has_draws
    ):
        score = CriterionScore(0, "model.py has no model with a likelihood.")
    elif not checks:
        reason = "A model is there, and no static check can assess it."
        score = CriterionScore(UNDECIDED_POINTS, reason)
    else:
        score = _score_checks(checks)
    return score._replace(bounds=(0, 5)) if judgements else score


def _cap_wrong_answer(
    score: CriterionScore, finding: Finding, *, has_judge: bool
) -> CriterionScore:
    """Cap `score` at `WRONG_ANSWER_POINTS`, citing `finding`.

    Unless `has_judge`, the points are exactly `WRONG_ANSWER_POINTS` even if `score` is lower, so
    that they do not depend on whether the code is analyzable.
    """
    points = min(score.points, WRONG_ANSWER_POINTS) if has_judge else WRONG_ANSWER_POINTS
    bounds = (0, WRONG_ANSWER_POINTS) if has_judge and score.bounds else None
    reason = f"Capped at {WRONG_ANSWER_POINTS}. {finding.message} {score.reason}"
    return CriterionScore(points, reason, bounds)


def _score_checks(checks: Sequence[Check]) -> CriterionScore:
    """Score from 0 to 5 the fraction of the decided `checks` that passed.

    Undecided checks count as failed in the lower bound and as passed in the upper one. If all are
    undecided, the points are `UNDECIDED_POINTS`.
    """
    passed_count = sum(check.passed is True for check in checks)
    failed_names = [check.name.rstrip(".") for check in checks if check.passed is False]
    undecided_names = [check.name.rstrip(".") for check in checks if check.passed is None]
    reason = f"{passed_count} of {len(checks)}."
    if failed_names:
        reason += f" Missing: {'; '.join(failed_names)}."
    decided_count = passed_count + len(failed_names)
    points = _scale_to_points(passed_count, decided_count) if decided_count else UNDECIDED_POINTS
    if not undecided_names:
        return CriterionScore(points, reason)
    reason += f" Cannot be read: {'; '.join(undecided_names)}."
    lower = _scale_to_points(passed_count, len(checks))
    upper = _scale_to_points(passed_count + len(undecided_names), len(checks))
    return CriterionScore(points, reason, (lower, upper))


def _scale_to_points(passed_count: int, total_count: int) -> int:
    """Scale the passed fraction to 0-5, rounding half up. Return 5 only if all passed."""
    if passed_count == total_count:
        return 5
    return min(int(5 * passed_count / total_count + 0.5), 4)
