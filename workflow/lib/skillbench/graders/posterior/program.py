"""Combine a submission's script and measurement into the structure that static checks query."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property

from skillbench.graders.posterior.records import Measurement, ModelOutline, ModelVariable
from skillbench.graders.posterior.script import ScriptIndex
from skillbench.graders.posterior.static_outline import CANONICAL_FAMILIES, build_static_outline

POSITIVE_FAMILIES = (
    *("halfnormal", "halfcauchy", "halfstudentt", "halfflat", "exponential", "gamma", "invgamma"),
    *("inversegamma", "lognormal", "weibull", "uniform", "beta", "dirichlet", "truncatednormal"),
)
MIN_LOOP_LENGTH = 5


class ProgramAnalysis:
    """A submission's script and model. The recovered outline is preferred to the static one."""

    def __init__(self, script: ScriptIndex, measurement: Measurement) -> None:
        self.script = script
        self.measurement = measurement
        self.static_outline = build_static_outline(script)
        self.model = _mark_loop_vectors(measurement.model or self.static_outline)
        self.has_draws = measurement.diagnostics is not None
        self.variables_by_name = {variable.name: variable for variable in self.model.variables}

    @cached_property
    def is_outline_complete(self) -> bool:
        """Whether a pattern that is absent from the outline is also absent from the model.

        A custom density or a discrete latent variable can implement a pattern undetected.
        """
        has_custom_density = any(
            variable.role == "potential" or variable.family == "customdist"
            for variable in self.model.variables
        )
        has_discrete_latent = any(prior.is_discrete for prior in self.priors)
        return bool(self.likelihoods) and not (has_custom_density or has_discrete_latent)

    @cached_property
    def likelihoods(self) -> list[ModelVariable]:
        """The observed variables or, if there are none, the potentials."""
        variables = self.model.variables
        observed = [variable for variable in variables if variable.role == "observed"]
        return observed or [variable for variable in variables if variable.role == "potential"]

    @cached_property
    def used_variables(self) -> list[ModelVariable]:
        """The likelihoods and their ancestors. An unused variable must not satisfy a check."""
        variables = list(self.likelihoods)
        for variable in variables:
            variables += [
                parent for parent in self.get_parents(variable) if parent not in variables
            ]
        return variables

    @property
    def priors(self) -> list[ModelVariable]:
        """The free variables that a likelihood depends on."""
        return [variable for variable in self.used_variables if variable.role == "free"]

    def get_parents(self, variable: ModelVariable) -> list[ModelVariable]:
        """Return the parents of `variable` that are in the outline."""
        by_name = self.variables_by_name
        return [by_name[name] for name in variable.parents if name in by_name]

    def has_scale_prior(self, *, is_vector: bool) -> bool:
        """Return whether any vector prior is in `POSITIVE_FAMILIES`.

        If `is_vector` is false, consider the scalar priors instead.
        """
        return any(
            prior.family in POSITIVE_FAMILIES and prior.is_vector == is_vector
            for prior in self.priors
        )

    def uses_operation(self, *operations: str) -> bool:
        """Return whether a likelihood or an ancestor applies any of `operations` to its parents."""
        return any(
            name in variable.operations for variable in self.used_variables for name in operations
        )

    def has_sampler_option(self, *names: str) -> bool:
        """Return whether the sampler is passed a keyword argument with any of `names`."""
        return any(name in self.model.sampler_options for name in names)


def includes_family(variables: Iterable[ModelVariable], *distributions: str) -> bool:
    """Return whether any of `variables` has one of `distributions` as its family or a component."""
    names = (distribution.lower() for distribution in distributions)
    families = {CANONICAL_FAMILIES.get(name, (name,))[0] for name in names}
    if "inversegamma" in families:
        families.add("invgamma")
    return any(families & {variable.family, *variable.components} for variable in variables)


def _mark_loop_vectors(model: ModelOutline) -> ModelOutline:
    """Return a copy of `model` with scalars that were built in a loop marked as vectors.

    Those are `MIN_LOOP_LENGTH` or more variables with equal role, family, parents and largest prior
    constant.
    """
    signatures = [
        (variable.role, variable.family, variable.parents, variable.max_prior_constant)
        for variable in model.variables
    ]
    counts = Counter(signatures)
    variables = tuple(
        variable.model_copy(update={"is_vector": True})
        if counts[signature] >= MIN_LOOP_LENGTH
        else variable
        for variable, signature in zip(model.variables, signatures, strict=True)
    )
    return model.model_copy(update={"variables": variables})
