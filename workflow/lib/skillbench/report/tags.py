"""A run's faults and check results, the tags that name them, and links that filter by tag.

A tag is a label by which the page filters runs, such as a state, a fault or an error.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal
from urllib.parse import urlencode

from skillbench.analysis.records import Caveat
from skillbench.graders.records import Finding, Score
from skillbench.grading.scores import ScoredRun
from skillbench.report.excerpts import strip_ansi_codes
from skillbench.store.records import Outcome
from skillbench.text import replace_control_characters

type CheckKind = Literal["expectation", "test", "answer", "check"]
type LinkFilter = str | Sequence[str] | None

OUTCOME_LABELS: dict[Outcome, str] = {
    "completed": "completed",
    "timeout": "ran out of time",
    "budget": "ran out of budget",
    "turn_limit": "ran out of turns",
    "allowance": "ran out of memory or disk",
    "overflow": "ran out of context",
    "refusal": "refused",
}
SOUNDNESS_LABELS = {True: "sound", False: "not sound", None: "unverified"}
CHECK_RESULT_LABELS = {True: "passed", False: "failed", None: "unknown"}
ANSWER_CHECK_PREFIX = "answer "
NUMBER_PATTERN = re.compile(r"(?<!Errno )\b(?:0x[0-9a-f]+|\d+(?:\.\d+)?(?:e[+-]?\d+)?)\b")


@dataclass(frozen=True)
class Fault:
    """One defect of a run: a grader's finding, or another shortfall such as a timeout."""

    name: str
    evidence: str
    """It does not repeat `name`. Empty if there is none."""
    check_kind: CheckKind | None = None
    """None unless the fault is that the check `name` failed."""
    finding: Finding | None = None

    @property
    def tag(self) -> str:
        if self.check_kind:
            return format_check_tag(self.name, False)
        return replace_control_characters(self.name)


def generate_faults(scored_run: ScoredRun) -> Iterator[Fault]:
    """Yield the findings of `scored_run`, then its other defects. Several can have one tag.

    An unsound run with no other fault has the fault "fell short".
    """
    attempt = scored_run.run.attempt
    score = scored_run.score
    failed_checks = {check.name: check for check in score.checks if check.passed is False}
    for finding in score.findings:
        if finding.answer:
            yield Fault(format_answer_check(finding.answer), finding.message, "answer", finding)
        elif finding.kind == "expectation" and finding.check in failed_checks:
            evidence = failed_checks[finding.check].evidence
            yield Fault(finding.check, evidence, "expectation", finding)
        elif finding.kind == "test" and finding.check in failed_checks:
            # The rest of the message is the last error in the check's evidence.
            last_error = finding.message.removeprefix(f"Failed: {finding.check}.").strip()
            yield Fault(finding.check, last_error, "test", finding)
        else:
            yield Fault(finding.label or finding.check, finding.message, finding=finding)
    for label, reason in score.shortfalls.items():
        yield Fault(label, reason)
    if attempt.outcome != "completed":
        yield Fault(OUTCOME_LABELS[attempt.outcome], f"{attempt.reason} What it left was scored.")
    elif score.sound is False and not (score.findings or score.shortfalls):
        yield Fault("fell short", " ".join(score.reasons.values()))


def collect_check_results(score: Score) -> dict[str, bool | None]:
    """Return the result of each check and each requested answer in `score`, by name.

    Of several results with one name, such as an answer's elements, the worst counts.
    """
    results = [
        *((check.name, check.passed) for check in score.checks),
        *((format_answer_check(answer.name), answer.agrees) for answer in score.answers),
        *((format_answer_check(item.answer), False) for item in score.findings if item.answer),
    ]
    worst_results: dict[str, bool | None] = {}
    for name, passed in results:
        if passed is False or worst_results.get(name, True):
            worst_results[name] = passed
    return worst_results


def build_runs_link(**filters: LinkFilter) -> str:
    """Build the URL fragment of the run list for `filters`, ignoring empty ones.

    `task`, `arm`, `tag` and `rep` keep the runs that have any of their values. `paired` keeps the
    tasks that have a run in each of its arms. `sort` names a measure, whose calculation is shown:
    its mean, or with `figure` its "total" or its amount "per_sound" answer.
    """
    return f"#runs?{encode_filters(**filters)}"


def encode_filters(**filters: LinkFilter) -> str:
    """Encode the non-empty `filters` as a query string."""
    return urlencode({name: value for name, value in filters.items() if value}, True, "/")


def format_answer_check(answer_name: str) -> str:
    """Return the name of the check on `answer_name`, a quantity or an element such as "mu[0]"."""
    return ANSWER_CHECK_PREFIX + answer_name.partition("[")[0]


def format_caveat_tag(caveat: Caveat) -> str:
    """Return the tag of the runs that `caveat` affects."""
    return caveat.kind.replace("_", " ")


def format_check_tag(name: str, passed: bool | None) -> str:
    """Return the tag of the runs in which the check `name` had the result `passed`."""
    return replace_control_characters(f"{CHECK_RESULT_LABELS[passed]}: {name}")


def format_error_tag(error: str) -> str:
    """Return `error` with "N" for each number, since shapes and addresses vary between runs."""
    return NUMBER_PATTERN.sub("N", replace_control_characters(strip_ansi_codes(error)))


def format_load_tag(skill_id: str) -> str:
    """Return the tag of the runs that loaded `skill_id`, which may have a plugin's prefix."""
    return replace_control_characters(f"loaded {skill_id.rpartition(':')[2]}")


def format_read_tag(skill_file: str) -> str:
    """Return the tag of the runs that read `skill_file`."""
    return f"read {skill_file}"
