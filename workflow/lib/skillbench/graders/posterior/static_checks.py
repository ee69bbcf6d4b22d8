"""The checks that a rubric's `check:` can name. None depends on what a variable is called."""

import ast
from collections.abc import Callable
from typing import Literal, NamedTuple

from skillbench.graders.posterior.program import POSITIVE_FAMILIES, ProgramAnalysis, includes_family

TIME_SERIES_FAMILIES = ("randomwalk", "autoregressive", "garch11", "eulermaruyama")
# A potential has an empty family.
CUSTOM_FAMILIES = ("", "customdist")
DIAGNOSTIC_FUNCTIONS = ("summary", "rhat", "ess", "diagnose", "mcse", "bfmi")
SUMMARY_FUNCTIONS = ("summary", "hdi", "eti", "quantile", "percentile", "plot_forest", "ci_in_rope")
COMPARISON_FUNCTIONS = ("loo", "compare", "compute_log_likelihood", "waic")
POSTPROCESSING_FUNCTIONS = ("sample_posterior_predictive", "compute_log_likelihood", "savefig")


def has_likelihood_family(program: ProgramAnalysis, *distributions: str) -> bool:
    """Return whether a likelihood uses any of `distributions`."""
    return includes_family(program.likelihoods, *distributions)


def has_prior_family(program: ProgramAnalysis, *distributions: str) -> bool:
    """Return whether a prior uses any of `distributions`."""
    return includes_family(program.priors, *distributions)


def _has_centered_vector_prior(program: ProgramAnalysis) -> bool:
    """Return whether the prior of a vector depends on another random variable."""
    return any(prior.is_vector and prior.parents for prior in program.priors)


def is_non_centered(program: ProgramAnalysis) -> bool:
    """Return whether a standardized vector is multiplied by a learned scale.

    Also return True if the group effects appear to be marginalized: there is a scalar scale prior,
    a sum and a square root, and no vector prior has random parents.
    """
    for variable in program.used_variables:
        parents = program.get_parents(variable)
        has_standardized_vector = any(
            parent.is_vector and not parent.parents and parent.family not in POSITIVE_FAMILIES
            for parent in parents
        )
        has_scale = "exp" in variable.operations or any(
            parent.family in POSITIVE_FAMILIES or parent.family.startswith("lkj")
            for parent in parents
        )
        if has_standardized_vector and has_scale and {"mul", "dot"} & {*variable.operations}:
            return True
    # When the effects are marginalized, their scale is added to a known scale in quadrature.
    return (
        program.uses_operation("sqrt")
        and program.uses_operation("add")
        and program.has_scale_prior(is_vector=False)
        and not _has_centered_vector_prior(program)
    )


def is_hierarchical(program: ProgramAnalysis) -> bool:
    """Return whether the model has group effects, in centered or non-centered form."""
    return is_non_centered(program) or _has_centered_vector_prior(program)


def has_hyperpriors(program: ProgramAnalysis) -> bool:
    """Return whether the model is hierarchical and has at least two top-level scalar priors."""
    top_level_count = sum(not prior.is_vector and not prior.parents for prior in program.priors)
    return is_hierarchical(program) and top_level_count >= 2


def has_priors_below_limit(program: ProgramAnalysis, limit: str) -> bool:
    """Return whether there are priors, none is flat, and all their constants are below `limit`."""
    return bool(program.priors) and all(
        "flat" not in prior.family and prior.max_prior_constant < float(limit)
        for prior in program.priors
    )


def stores_group_effects(program: ProgramAnalysis) -> bool:
    """Return whether a deterministic or the prior of a vector depends on a random variable."""
    has_deterministic = any(
        variable.role == "derived" and variable.parents for variable in program.model.variables
    )
    return has_deterministic or _has_centered_vector_prior(program)


def has_cumulative_link(program: ProgramAnalysis) -> bool:
    """Return whether a discrete or custom likelihood is built from a CDF, without a softmax."""
    may_be_discrete = any(
        likelihood.is_discrete or likelihood.family in (*CUSTOM_FAMILIES, "multinomial")
        for likelihood in program.likelihoods
    )
    uses_cdf = program.uses_operation("sigmoid", "erf", "softplus", "logcdf")
    return may_be_discrete and uses_cdf and not program.uses_operation("softmax")


def has_ordering_constraint(program: ProgramAnalysis) -> bool:
    """Return whether values are ordered by a transform, a sort, a potential or positive increments.

    Any potential that is not a likelihood counts, since it may penalize unordered values.
    """
    if any(prior.is_ordered for prior in program.priors) or program.uses_operation("sort"):
        return True
    has_penalty = any(
        variable.role == "potential" and variable not in program.likelihoods
        for variable in program.model.variables
    )
    has_positive_steps = program.uses_operation("exp", "softplus") or any(
        prior.family in POSITIVE_FAMILIES for prior in program.priors
    )
    has_normal_vector = any(
        prior.is_vector and prior.family == "normal" for prior in program.priors
    )
    stacks_sums = (
        program.uses_operation("stack", "makevector", "concatenate", "join")
        and program.uses_operation("add")
        and (not has_normal_vector or has_cumulative_link(program))
    )
    return has_penalty or (has_positive_steps and (program.uses_operation("cumsum") or stacks_sums))


def has_random_walk(program: ProgramAnalysis) -> bool:
    """Return whether the model uses a cumulative sum, a scan or a time series distribution."""
    return program.uses_operation("cumsum", "scan") or any(
        variable.family in TIME_SERIES_FAMILIES for variable in program.used_variables
    )


def is_mixture(program: ProgramAnalysis) -> bool:
    """Return whether the model is a mixture, marginalized or with categorical assignments."""
    has_assignments = any(prior.family == "categorical" for prior in program.priors)
    return is_marginalized_mixture(program) or has_assignments


def is_marginalized_mixture(program: ProgramAnalysis) -> bool:
    """Return whether a likelihood is a mixture, or a custom density that takes a logarithm."""
    is_custom = any(likelihood.family in CUSTOM_FAMILIES for likelihood in program.likelihoods)
    sums_components = is_custom and program.uses_operation("logsumexp", "logaddexp", "log")
    return sums_components or has_likelihood_family(program, "mixture")


def has_global_local_prior(program: ProgramAnalysis) -> bool:
    """Return whether there is a scalar scale, and a vector of scales or inclusion indicators."""
    has_local = program.has_scale_prior(is_vector=True) or has_prior_family(program, "bernoulli")
    return has_local and program.has_scale_prior(is_vector=False)


def has_regularized_local_scales(program: ProgramAnalysis) -> bool:
    """Return whether a global-local prior has a slab, or a Dirichlet prior on the variance.

    A slab, as in the regularized horseshoe, is inferred from a division and a root or power.
    """
    has_slab = program.uses_operation("div") and program.uses_operation("sqrt", "pow")
    return has_global_local_prior(program) and (has_slab or has_prior_family(program, "dirichlet"))


def has_shrinkage_prior(program: ProgramAnalysis) -> bool:
    """Return whether the model has a global-local, hierarchical or Laplace prior."""
    return (
        has_global_local_prior(program)
        or is_hierarchical(program)
        or has_prior_family(program, "laplace")
    )


def has_distinct_names(program: ProgramAnalysis) -> bool:
    """Return whether the model has a likelihood, and no variable is named like a dimension."""
    shared_names = {*program.variables_by_name} & {*program.model.dimensions}
    return bool(program.used_variables) and not shared_names


def has_named_dimensions(program: ProgramAnalysis) -> bool:
    """Return whether the model declares coordinates, and a variable has `dims`."""
    return bool(program.model.dimensions) and any(
        variable.has_named_dimensions for variable in program.model.variables
    )


def calls_function(program: ProgramAnalysis, *names: str) -> bool:
    """Return whether reachable code calls a function or method with any of `names`."""
    return any(call.name in names for call in program.script.calls)


def sets_random_seed(program: ProgramAnalysis) -> bool:
    """Return whether the sampler is passed a seed."""
    return program.has_sampler_option("random_seed", "seed")


def sets_initial_values(program: ProgramAnalysis) -> bool:
    """Return whether a variable or the sampler is passed initial values."""
    script = program.script
    if any("initval" in script.collect_keywords(call.node) for call in script.calls):
        return True
    return program.has_sampler_option("initvals", "initial_points", "init_mean", "start")


def has_min_target_accept(program: ProgramAnalysis, minimum: str) -> bool:
    """Return whether the sampler's `target_accept` is at least `minimum`. Unset counts as 0."""
    outlines = (program.model, program.static_outline)
    values = (outline.sampler_options.get("target_accept") for outline in outlines)
    return next(filter(None, values), 0) >= float(minimum)


def uses_nutpie(program: ProgramAnalysis) -> bool:
    """Return whether nutpie is the sampler.

    `results.nc` takes precedence over the script, because PyMC may select nutpie by default.
    """
    measurement = program.measurement
    if measurement.diagnostics and measurement.contents.library_versions:
        return "nutpie" in measurement.contents.library_versions
    script = program.script
    for call in script.sampler_calls:
        argument = script.collect_keywords(call.node).get("nuts_sampler")
        if call.library == "nutpie" or (argument and script.resolve_constant(argument) == "nutpie"):
            return True
    return False


def saves_before_postprocessing(program: ProgramAnalysis) -> bool:
    """Return whether `to_netcdf` follows the last sampler call, before any post-processing.

    That is a call of ArviZ, Matplotlib or `POSTPROCESSING_FUNCTIONS`. A script with several fits
    may compare models first.
    """
    calls = program.script.calls
    last_sampler_index = max(
        (index for index, call in enumerate(calls) if call.is_sampler), default=len(calls)
    )
    for call in calls[last_sampler_index + 1 :]:
        if call.name == "to_netcdf":
            return True
        # With several fits, model comparison has to precede the choice of which one to save.
        if call.name in COMPARISON_FUNCTIONS and not program.script.samples_once:
            continue
        is_plot_or_analysis = call.library.startswith(("arviz", "matplotlib"))
        if call.name in POSTPROCESSING_FUNCTIONS or is_plot_or_analysis:
            return False
    return False


def computes_diagnostics(program: ProgramAnalysis) -> bool:
    """Return whether the script calls a convergence diagnostic of ArviZ or PyMC."""
    return any(
        call.name in DIAGNOSTIC_FUNCTIONS
        and (call.library.startswith(("arviz", "pymc")) or ".azstats." in call.qualified_name)
        for call in program.script.calls
    )


def summarizes_posterior(program: ProgramAnalysis) -> bool:
    """Return whether the script computes intervals, or the fraction of draws past a threshold."""
    computes_tail_probability = any(
        isinstance(call.node.func, ast.Attribute)
        and call.name == "mean"
        and any(isinstance(node, ast.Compare) for node in (call.node.func.value, *call.node.args))
        for call in program.script.calls
    )
    return computes_tail_probability or calls_function(program, *SUMMARY_FUNCTIONS)


class StaticCheck(NamedTuple):
    """The implementation of one `check:` name."""

    predicate: Callable[..., bool]
    """Takes the `ProgramAnalysis`, then the arguments that follow the check's name."""
    argument_kind: Literal["nothing", "names", "a number"] = "nothing"
    needs_complete_outline: bool = True
    """False if it reads only calls and names, and so is decidable for any model of PyMC's."""


# Users write these keys in rubric.yaml, so they must not change.
STATIC_CHECKS = {
    "likelihood": StaticCheck(has_likelihood_family, "names"),
    "prior": StaticCheck(has_prior_family, "names"),
    "operation": StaticCheck(ProgramAnalysis.uses_operation, "names"),
    "calls": StaticCheck(calls_function, "names", needs_complete_outline=False),
    "priors_under": StaticCheck(has_priors_below_limit, "a number"),
    "target_accept": StaticCheck(has_min_target_accept, "a number", needs_complete_outline=False),
    "ordinal": StaticCheck(has_cumulative_link),
    "changing_scale": StaticCheck(has_random_walk),
    "distinct_names": StaticCheck(has_distinct_names, needs_complete_outline=False),
    "shrinkage": StaticCheck(has_shrinkage_prior),
    "labelled": StaticCheck(has_named_dimensions, needs_complete_outline=False),
    "seed": StaticCheck(sets_random_seed, needs_complete_outline=False),
    "hierarchy": StaticCheck(is_hierarchical),
    "hyperpriors": StaticCheck(has_hyperpriors),
    "non_centred": StaticCheck(is_non_centered),
    "stores_vector": StaticCheck(stores_group_effects),
    "cumulative_link": StaticCheck(has_cumulative_link),
    "ordered": StaticCheck(has_ordering_constraint),
    "random_walk": StaticCheck(has_random_walk),
    "mixture": StaticCheck(is_mixture),
    "marginalised": StaticCheck(is_marginalized_mixture),
    "global_local": StaticCheck(has_global_local_prior),
    "regularised": StaticCheck(has_regularized_local_scales),
    "starting_values": StaticCheck(sets_initial_values, needs_complete_outline=False),
    "summarises": StaticCheck(summarizes_posterior, needs_complete_outline=False),
    "nutpie": StaticCheck(uses_nutpie, needs_complete_outline=False),
    "saves_first": StaticCheck(saves_before_postprocessing, needs_complete_outline=False),
    "diagnostics": StaticCheck(computes_diagnostics, needs_complete_outline=False),
}


def evaluate_static_check(program: ProgramAnalysis, name: str, *arguments: str) -> bool | None:
    """Evaluate the check `name` on `program`.

    Return None instead of False if static analysis of this program could miss the pattern.
    """
    check = STATIC_CHECKS[name]
    if check.predicate(program, *arguments):
        return True
    if check.needs_complete_outline:
        return False if program.is_outline_complete else None
    return False if program.likelihoods else None
