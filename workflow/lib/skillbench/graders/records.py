"""The score records that all graders share. Later stages read no grader-specific record."""

from collections.abc import Sequence
from math import fsum
from typing import Literal

from pydantic import Field

from skillbench.records import FrozenModel
from skillbench.tasks.expectations import ExpectationKind

QUALITY = "quality"


class Metric(FrozenModel):
    """The definition of a number that a grader assigns to every run. Higher is better."""

    name: str
    label: str
    scale: tuple[float, float]
    role: Literal["quality", "summary", "criterion"]
    """Each grader has one `quality`. A summary is another total, and a criterion is a component."""
    style: bool = False
    """Whether the submission's coding style can change the value."""
    description: str = ""
    """A sentence that defines the value, which the report shows beside it."""


UNIT_QUALITY_METRIC = Metric(
    name=QUALITY,
    label="quality score",
    scale=(0, 1),
    role="quality",
    description="The share of its task's full marks that a run earned, by expectations or tests.",
)


class Finding(FrozenModel):
    """A defect that the grader detected in a submission."""

    kind: str
    check: str
    """A short identifier, the same for every run with this defect."""
    message: str
    """A sentence that the author can act on, with its evidence."""
    label: str = ""
    """A few words that name the defect in frequency tables. If empty, `check` is displayed."""
    file: str | None = None
    line: int | None = None
    """With `file`, the location of the defect in the workspace. None if it is unknown."""
    answer: str = Field("", exclude_if=lambda answer: not answer)
    """The name of the requested quantity that has the defect, or "" if it is not in an answer."""


class Check(FrozenModel):
    """The result of one test, expectation or rubric step in one run."""

    name: str
    passed: bool | None
    """None if the result could not be determined."""
    evidence: str = ""
    skill_only: bool = False
    """Whether it is about the use of the skill. Such a check is reported separately, not scored."""
    kind: ExpectationKind | None = Field(None, exclude_if=lambda kind: kind is None)
    """None unless it is a reviewed expectation."""
    weight: float = Field(1, exclude_if=lambda weight: weight == 1)


def compute_share_bounds(checks: Sequence[Check]) -> tuple[float, float]:
    """Return the weighted share of `checks` that passed, without and with the undetermined ones."""
    total_weight = fsum(check.weight for check in checks)
    passed_weight = fsum(check.weight for check in checks if check.passed)
    possible_weight = fsum(check.weight for check in checks if check.passed is not False)
    return passed_weight / total_weight, possible_weight / total_weight


class Answer(FrozenModel):
    """The submitted and reference estimates of one element of a quantity that the task requests."""

    name: str
    mean: float | None
    sd: float | None
    reference_mean: float
    reference_sd: float
    agrees: bool | None


class Diagnostics(FrozenModel):
    """Convergence diagnostics, each for its worst parameter. None if one cannot be computed."""

    chains: int
    draws: int
    """The number of draws per chain."""
    r_hat: float | None
    ess_bulk: float | None
    ess_tail: float | None
    divergences: int | None
    worst_parameter: str | None
    worst_trace: tuple[tuple[float, ...], ...] = ()
    """Up to 100 evenly spaced draws of the worst parameter, for each of up to 8 chains."""


class Score(FrozenModel):
    """A grader's result for one run: pass or fail, metric values, and the evidence."""

    sound: bool | None
    """Whether the run passed. None if it could not be verified, which never counts as a pass."""
    metrics: dict[str, float]
    """The value of each of the grader's metrics, by name. Provisional for those in `bounds`."""
    bounds: dict[str, tuple[float, float]] = {}
    """The minimum and maximum possible value of each metric for which an input is missing."""
    reasons: dict[str, str] = {}
    """The explanation of each value, by metric name."""
    findings: tuple[Finding, ...] = ()
    shortfalls: dict[str, str] = {}
    """Reasons other than `findings` why the run is not sound, such as non-convergence, by label."""
    unchecked: tuple[str, ...] = ()
    """What could not be checked, and why."""
    checks: tuple[Check, ...] = ()
    answers: tuple[Answer, ...] = ()
    diagnostics: Diagnostics | None = None
    instrument: Literal["judge", "static"] = "static"
    """The value is "judge" if the score includes a reply from the judge."""
    main_file: str | None = None
    """The submission's primary file, to display first."""
    test_output: str = Field("", exclude_if=lambda output: not output)
    """The end of the output of the task's tests. Empty if there are none or the run is sound."""

    @property
    def quality(self) -> float:
        """The value of the `quality` metric."""
        return self.metrics[QUALITY]
