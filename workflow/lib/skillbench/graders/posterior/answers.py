"""Compare a submission's named answers with the reference posterior, in location and width."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Annotated

from pydantic import Field, PositiveFloat

from skillbench.errors import UserError, format_suggestion
from skillbench.graders.posterior.records import AnswerSummary, Measurement
from skillbench.graders.records import Answer, Finding
from skillbench.records import Settings, read_yaml
from skillbench.tasks.task import Task

TOLERANCES_FILE = "tolerances.yaml"
MAX_REPORTED_ELEMENT_COUNT = 20
# Added in quadrature to both SDs, so that an answer with almost no variance can be compared.
INTEGER_RESOLUTION = 0.2
RELATIVE_RESOLUTION = 1e-5
# Observed values are a mistyped copy of the prompt's if at least this fraction of them match.
MIN_MATCHING_FRACTION = 0.75
MISSING_ANSWER_FIELDS = {"mean": None, "sd": None, "agrees": False}
# The label of a finding, by its `check`.
FINDING_LABELS = {
    "missing": "an answer is missing",
    "misplaced": "an answer is wrong",
    "overconfident": "an answer is overconfident",
    "vague": "an answer is too vague",
}
# The description of each common mistake, and the function that inverts it.
MISTAKE_INVERSES: dict[str, Callable[[float], float]] = {
    "Its sign is reversed": lambda x: -x,
    "It is one minus the right value": lambda x: 1 - x,
    "It is in percent": lambda x: x / 100,
    "It is the reciprocal of the right value": lambda x: 1 / x if x else math.nan,
    "It is the square of the right value": lambda x: math.sqrt(x) if x >= 0 else math.nan,
    "It is the logarithm of the right value": lambda x: math.exp(min(x, 700)),
}
# Beyond this many reference SDs, a match after inverting a mistake is not a coincidence.
GROSS_ERROR_SD_COUNT = 5


class Tolerance(Settings):
    """How far one answer's posterior may differ from the reference's, from `tolerances.yaml`."""

    shift: PositiveFloat = 1.0
    """The maximum distance between the two means, in units of the larger SD."""
    narrowest: Annotated[float, Field(ge=0, lt=1)] = 0.6
    """The minimum ratio of the answer's SD to the reference's."""
    widest: Annotated[float, Field(gt=1)] = 2.5
    """The maximum ratio of the answer's SD to the reference's."""


def load_tolerances(task: Task) -> dict[str, Tolerance]:
    """Return the tolerance of each of the task's answers, with defaults for unlisted ones.

    Raise UserError if `tolerances.yaml` is invalid or names an unknown answer.
    """
    path = task.directory / TOLERANCES_FILE
    overrides = (read_yaml(path) if path.exists() else None) or {}
    if not isinstance(overrides, dict):
        raise UserError(
            f"{path}: must be a mapping from answer names to tolerances, "
            "such as `slope: {shift: 1.5}`."
        )
    for name in overrides:
        if name not in task.answers:
            hint = format_suggestion(str(name), task.answers)
            raise UserError(f'{path}: task.yaml has no answer "{name}". {hint}')
    return {
        name: Tolerance.from_mapping(overrides.get(name), f"{path}, {name}")
        for name in task.answers
    }


@dataclass(frozen=True)
class ElementComparison:
    """The submitted and reference posteriors of one scalar element of an answer."""

    name: str
    mean: float
    sd: float
    reference_mean: float
    reference_sd: float
    resolution: float
    """Added in quadrature to both SDs."""

    @property
    def reference_scale(self) -> float:
        """The reference SD, including `resolution`."""
        return math.hypot(self.reference_sd, self.resolution)

    @property
    def shift(self) -> float:
        """The distance between the two means, in units of the larger SD."""
        # A more flexible model has a wider posterior, and also follows sampling noise further.
        scale = self.reference_scale * max(1, self.width_ratio)
        return abs(self.mean - self.reference_mean) / scale

    @property
    def width_ratio(self) -> float:
        """The submitted SD divided by the reference SD, both including `resolution`."""
        return math.hypot(self.sd, self.resolution) / self.reference_scale

    def find_violation(self, tolerance: Tolerance) -> str | None:
        """Return the first limit of `tolerance` that this element violates, or None.

        In order: "misplaced" if the means are too far apart, "overconfident" if the SD is too
        small, and "vague" if it is too large.
        """
        if self.shift > tolerance.shift:
            return "misplaced"
        if self.width_ratio < tolerance.narrowest:
            return "overconfident"
        return "vague" if self.width_ratio > tolerance.widest else None

    def to_answer(self, tolerance: Tolerance) -> Answer:
        """Convert to the record that reports show. It `agrees` if it is within `tolerance`."""
        return Answer(
            name=self.name,
            mean=self.mean,
            sd=self.sd,
            reference_mean=self.reference_mean,
            reference_sd=self.reference_sd,
            agrees=self.find_violation(tolerance) is None,
        )


def compare_answers(
    measurement: Measurement, tolerances: Mapping[str, Tolerance]
) -> tuple[list[Answer], dict[str, Finding]]:
    """Compare each answer named in `tolerances` with the reference posterior in `measurement`.

    Return the elements to report, up to `MAX_REPORTED_ELEMENT_COUNT` of the worst for each
    answer, and a finding for each missing or wrong answer, by answer name.
    """
    references = measurement.reference.answers if measurement.reference else {}
    reported: list[Answer] = []
    findings = {}
    for name, tolerance in tolerances.items():
        summary = measurement.answers.get(name)
        reference = references.get(name)
        if message := find_answer_error(name, summary, reference):
            findings[name] = _create_finding(name, "missing", message)
            expected_elements = _pair_elements(name, reference, reference) if reference else []
            reported += [
                element.to_answer(tolerance).model_copy(update=MISSING_ANSWER_FIELDS)
                for element in expected_elements[:MAX_REPORTED_ELEMENT_COUNT]
            ]
        elif summary and reference:
            elements = _pair_elements(name, summary, reference)
            worst_elements = sorted(
                elements,
                key=lambda element: (element.find_violation(tolerance) is None, -element.shift),
            )[:MAX_REPORTED_ELEMENT_COUNT]
            reported += [
                element.to_answer(tolerance)
                for element in sorted(worst_elements, key=elements.index)
            ]
            if violation := worst_elements[0].find_violation(tolerance):
                message = _describe_violation(worst_elements[0], elements, tolerance)
                findings[name] = _create_finding(name, violation, message)
    return reported, findings


def find_answer_error(
    name: str, summary: AnswerSummary | None, reference: AnswerSummary | None
) -> str | None:
    """Return why the answer `name` cannot be compared with `reference`, or None if it can be.

    `summary` is None if the posterior lacks the answer. Without a `reference`, the shape is not
    checked.
    """
    if summary is None:
        return f"The posterior group has no draws of `{name}`, which the task asks for."
    if reference and summary.shape != reference.shape:
        return (
            f"A draw of `{name}` has {_format_shape(summary)}, "
            f"and the task asks for {_format_shape(reference)}."
        )
    if not summary.mean:
        return f"`{name}` has draws that are not finite, or too many values to compare."
    return None


def find_mistyped_data(measurement: Measurement) -> Finding | None:
    """Return a finding if an observed variable is the reference's with a few values changed.

    Comparing answers can miss this: a typo may move them by less than a different prior does.
    """
    reference_series = measurement.reference.observed.values() if measurement.reference else ()
    for expected, actual in product(reference_series, measurement.observed.values()):
        # With repeated values, a legitimate recoding would also leave most of them unchanged.
        has_repeats = len(set(expected)) < len(expected)
        if len(actual) != len(expected) or has_repeats or actual in reference_series:
            continue
        mismatches = [
            pair for pair in zip(actual, expected, strict=True) if not math.isclose(*pair)
        ]
        max_mismatch_count = (1 - MIN_MATCHING_FRACTION) * len(expected)
        if 0 < len(mismatches) <= max_mismatch_count and set(actual) != set(expected):
            actual_value, expected_value = mismatches[0]
            message = (
                f"The model observes {actual_value:g} where the task's data has {expected_value:g}."
            )
            return Finding(kind="data", check="data", label="the data is mistyped", message=message)
    return None


def _pair_elements(
    name: str, summary: AnswerSummary, reference: AnswerSummary
) -> list[ElementComparison]:
    """Pair each element of `summary` with that of `reference`, naming it like `name[0, 1]`."""
    min_resolution = INTEGER_RESOLUTION if reference.is_integer else math.ulp(0)
    indices = product(*map(range, reference.shape))
    labels = [f"{name}{list(index)}" if index else name for index in indices]
    columns = (labels, summary.mean, summary.sd, reference.mean, reference.sd)
    return [
        ElementComparison(
            label,
            mean,
            sd,
            reference_mean,
            reference_sd,
            resolution=max(min_resolution, RELATIVE_RESOLUTION * abs(reference_mean)),
        )
        for label, mean, sd, reference_mean, reference_sd in zip(*columns, strict=True)
    ]


def _create_finding(answer_name: str, check: str, message: str) -> Finding:
    label = FINDING_LABELS[check]
    return Finding(kind="answer", check=check, label=label, message=message, answer=answer_name)


def _format_shape(summary: AnswerSummary) -> str:
    return f"{' by '.join(map(str, summary.shape))} values" if summary.shape else "one value"


def _describe_violation(
    worst: ElementComparison, elements: Sequence[ElementComparison], tolerance: Tolerance
) -> str:
    """Return a message on how `worst`, one of an answer's `elements`, violates `tolerance`."""
    # Enough significant digits to show a difference of a tenth of the reference SD.
    digit_count = 3 + int(math.log10(max(1, abs(worst.reference_mean) / worst.reference_scale)))
    message = (
        f"`{worst.name}` is {worst.mean:.{digit_count}g} ± {worst.sd:.2g}, and the reference has "
        f"{worst.reference_mean:.{digit_count}g} ± {worst.reference_sd:.2g}: "
    )
    if worst.find_violation(tolerance) == "misplaced":
        message += f"{worst.shift:.3g} SDs apart, where {tolerance.shift:g} is allowed."
    else:
        limits = f"{tolerance.narrowest:g} to {tolerance.widest:g}"
        message += f"{worst.width_ratio:.2g} times as wide, where {limits} is allowed."
    violation_count = sum(element.find_violation(tolerance) is not None for element in elements)
    if violation_count > 1:
        message += f" {violation_count} of its {len(elements)} values are outside the tolerances."
    is_gross = abs(worst.mean - worst.reference_mean) > GROSS_ERROR_SD_COUNT * worst.reference_scale
    if is_gross and (mistake := _identify_mistake(elements, tolerance)):
        message += f" {mistake}."
    return message


def _identify_mistake(elements: Sequence[ElementComparison], tolerance: Tolerance) -> str | None:
    """Describe the common mistake or reordering that explains all `elements`, or return None.

    A mistake, such as a reversed sign, explains them if inverting it brings every mean within
    `tolerance.shift` reference SDs of the reference mean.
    """

    def matches_reference(mean: float, element: ElementComparison) -> bool:
        return abs(mean - element.reference_mean) <= tolerance.shift * element.reference_scale

    for description, invert in MISTAKE_INVERSES.items():
        if all(matches_reference(invert(element.mean), element) for element in elements):
            return description
    sorted_means = sorted(element.mean for element in elements)
    sorted_elements = sorted(elements, key=lambda element: element.reference_mean)
    if all(map(matches_reference, sorted_means, sorted_elements, strict=True)):
        return "Its values are in another order"
    return None
