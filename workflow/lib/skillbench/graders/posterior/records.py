"""The records that the posterior grader produces for a submission or a reference solution."""

from typing import Literal

from pydantic import Field

from skillbench.graders.records import Diagnostics, Finding
from skillbench.records import FrozenModel, Record

CRITERIA = ("model_produced", "convergence", "model_appropriateness", "best_practices")
type VariableRole = Literal["free", "observed", "derived", "potential"]


class ResultsContents(FrozenModel):
    """The groups, metadata and degenerate variables of a `results.nc`."""

    groups: tuple[str, ...] = ()
    """The names of the groups that contain draws."""
    sampler_statistics: tuple[str, ...] = Field(default=(), alias="statistics")
    """The names of the variables in the `sample_stats` group."""
    library_versions: dict[str, str] = Field(default={}, alias="libraries")
    """The version of each library that wrote the file, according to the file's attributes."""
    constant_variables: tuple[str, ...] = Field(default=(), alias="constant")
    """The posterior variables that have the same value in every draw."""
    non_finite_variables: tuple[str, ...] = Field(default=(), alias="not_finite")
    is_all_constant: bool = Field(default=False, alias="all_constant")
    has_copied_chains: bool = Field(default=False, alias="copied_chains")


class AnswerSummary(FrozenModel):
    """The posterior mean and standard deviation of each element of one named answer."""

    shape: tuple[int, ...]
    """The shape of one draw, without dimensions of length one."""
    mean: tuple[float, ...] = ()
    """Empty if the variable has too many values, or its draws are not finite."""
    sd: tuple[float, ...] = ()
    is_integer: bool = Field(default=False, alias="whole")
    """Whether every draw is an integer."""


class ModelVariable(FrozenModel):
    """One named variable of a model. `name` only links variables, and is never interpreted."""

    name: str
    role: VariableRole
    family: str = ""
    """The name of its distribution, in lower case."""
    components: tuple[str, ...] = ()
    """The distributions that it is built from."""
    parents: tuple[str, ...] = ()
    """The names of the nearest random variables that it depends on."""
    operations: tuple[str, ...] = ()
    """The operations between the parents and this variable."""
    is_vector: bool = Field(default=False, alias="vector")
    is_discrete: bool = Field(default=False, alias="discrete")
    is_ordered: bool = Field(default=False, alias="ordered")
    max_prior_constant: float = Field(default=0, alias="largest_setting")
    """The largest numeric constant among the parameters of its prior."""
    has_named_dimensions: bool = Field(default=False, alias="labelled")


class ModelOutline(FrozenModel):
    """The structure of the model that a script builds, and its sampler's arguments."""

    variables: tuple[ModelVariable, ...] = Field(default=(), alias="parts")
    dimensions: tuple[str, ...] = ()
    sampler_options: dict[str, float | None] = Field(default={}, alias="options")
    """The sampler's keyword arguments. A value that is not a float is recorded as None."""


class ReplayResult(FrozenModel):
    """The outcome of running a script with its sampler intercepted.

    It is untrusted, because it is written by the process that runs the script.
    """

    pymc_version: str
    matches_draws: bool = False
    """Whether a model that the script samples reproduces the stored log density."""
    mismatch_reason: str | None = None
    """Why the script's only model cannot have produced the stored draws."""
    script_error: str | None = None
    """An exception that the script itself caused before it reached a sampler."""
    inconclusive_reason: str = "there is no log density to compare"
    """Why the replay established neither a match, a mismatch nor a script error."""
    model: ModelOutline | None = None


class ReferencePosterior(FrozenModel):
    """The stored summary of a reference solution's fit. It contains no row of any data file."""

    answers: dict[str, AnswerSummary] = {}
    observed: dict[str, tuple[float, ...]] = {}
    """The observed variables, only for a task whose data is in its prompt."""


class References(Record):
    """A task's `reference.json`, or a reference file in the study's store."""

    posteriors: dict[str, ReferencePosterior] = Field(default={}, alias="measured")
    """By reference key, which is a hash of the reference solution's code and data."""


class Measurement(Record):
    """The properties of a submission that are slow to compute, measured once in the sandbox."""

    has_results: bool = False
    results_error: str | None = Field(default=None, alias="problem")
    """Why `results.nc` has no usable posterior."""
    timed_out: bool = False
    """Whether a sandbox script exceeded its timeout, which machine load alone can cause."""
    diagnostics: Diagnostics | None = None
    contents: ResultsContents = ResultsContents()
    answers: dict[str, AnswerSummary] = {}
    observed: dict[str, tuple[float, ...]] = {}
    """The short observed variables, only for a task whose data is in its prompt."""
    reference: ReferencePosterior | None = None
    model: ModelOutline | None = None
    """None unless the replay recovered the model."""
    findings: tuple[Finding, ...] = ()
    """Provenance findings: evidence that the script did not produce the stored draws."""
    unchecked: tuple[str, ...] = ()


# The class name and docstring are part of the JSON schema that is sent to the judge.
class Judgement(FrozenModel):
    """The judge's reply."""

    reasoning: str
    score: Literal[0, 1, 2, 3, 4, 5]
