"""Load a task's `rubric.yaml`: the steps that the judge receives, and their static checks."""

import ast
import re
from functools import cache
from typing import Annotated, Any

from pydantic import AfterValidator, Field, StringConstraints, model_validator

from skillbench.errors import UserError, format_suggestion
from skillbench.files import read_text
from skillbench.graders.posterior.answers import load_tolerances
from skillbench.graders.posterior.program import ProgramAnalysis
from skillbench.graders.posterior.static_checks import STATIC_CHECKS, evaluate_static_check
from skillbench.records import Settings
from skillbench.tasks.task import Task

ARGUMENT_PATTERNS = {
    "nothing": "",
    "names": r"\w+( \w+)*",
    "a number": r"\d*\.?\d+",
}


@cache
def _parse_check_expression(expression: str) -> list[list[list[str]]]:
    """Parse `expression` into disjunctive normal form: `a and b x or c` is [[[a], [b, x]], [[c]]].

    Each term is a check name followed by its arguments.
    """
    return [
        [term.split() for term in re.split(r"\band\b", conjunction)]
        for conjunction in re.split(r"\bor\b", expression)
    ]


def _validate_check_expression(expression: str) -> str:
    """Return `expression`. Raise ValueError for an unknown check name or invalid arguments."""
    for conjunction in _parse_check_expression(expression):
        for term in conjunction:
            name, *arguments = term or [""]
            if name == "audit":
                raise ValueError('there is no "audit" check. Name "answers:" in task.yaml instead.')
            if name not in STATIC_CHECKS:
                raise ValueError(
                    f'unknown check "{name}". {format_suggestion(name, STATIC_CHECKS)}'
                )
            argument_kind = STATIC_CHECKS[name].argument_kind
            argument_text = " ".join(arguments)
            if not re.fullmatch(ARGUMENT_PATTERNS[argument_kind], argument_text):
                raise ValueError(f'"{name}" takes {argument_kind} after it, not "{argument_text}".')
    return expression


class RubricStep(Settings):
    """One requirement of a rubric: a sentence for the judge, and an optional check expression."""

    text: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
    check: Annotated[str, AfterValidator(_validate_check_expression)] | None = None

    @model_validator(mode="wrap")
    @classmethod
    def _accept_plain_string(cls, value: Any, handler: Any) -> Any:
        """Treat a string as `text`. Raise ValueError for a sentence that YAML read as a mapping."""
        if isinstance(value, dict) and len(value) == 1 and " " in str(next(iter(value))):
            raise ValueError("a step that contains a colon needs quotes around it.")
        return handler({"text": value} if isinstance(value, str) else value)

    def evaluate_check(self, program: ProgramAnalysis) -> bool | None:
        """Evaluate the expression `check` on `program`, in three-valued logic.

        Return None if the result depends on a term that static analysis cannot decide.
        """
        conjunction_results = [
            {evaluate_static_check(program, *term) for term in conjunction}
            for conjunction in _parse_check_expression(self.check or "")
        ]
        if {True} in conjunction_results:
            return True
        return False if all(False in results for results in conjunction_results) else None


class Rubric(Settings):
    """The contents of a task's `rubric.yaml`."""

    steps: tuple[RubricStep, ...] = Field(min_length=1, max_length=20)
    practices: tuple[RubricStep, ...] = ()
    """Task-specific patterns, which count towards `best_practices`."""

    @model_validator(mode="after")
    def _require_practice_checks(self) -> Rubric:
        """Raise ValueError if a practice has no `check`."""
        if any(practice.check is None for practice in self.practices):
            raise ValueError('each of the "practices" needs a "check": the judge never sees them.')
        return self


def load_rubric(task: Task) -> Rubric:
    """Load the task's `rubric.yaml`, or return a rubric with no steps if it has only answers.

    Raise UserError if the file is invalid, or the task has neither a rubric nor answers.
    """
    path = task.directory / "rubric.yaml"
    if path.is_file():
        return Rubric.from_yaml_file(path)
    if task.answers:
        return Rubric.model_construct(steps=())
    raise UserError(
        f'{path}: not found. Create it and list the requirements of a model under "steps:", '
        'or name the task\'s "answers:" in task.yaml.'
    )


def validate_scoring_files(task: Task) -> None:
    """Raise UserError if the task's rubric, tolerances or `reference.py` is missing or invalid.

    No code is run and no data is read.
    """
    load_rubric(task)
    load_tolerances(task)
    if task.reference:
        try:
            ast.parse(read_text(task.reference))
        except SyntaxError as error:
            raise UserError(f"{task.reference}, line {error.lineno}: {error.msg}.") from None
    elif task.answers:
        raise UserError(
            f"{task.directory / 'reference.py'}: not found. Add a script that saves the "
            '"answers:" of task.yaml, which each run is compared with.'
        )
