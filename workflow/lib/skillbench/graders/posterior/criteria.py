"""Score `model_produced` and `convergence`, the two criteria that depend on `results.nc`."""

from collections.abc import Sequence
from typing import NamedTuple

from skillbench.graders.posterior.records import Measurement, ModelVariable
from skillbench.graders.records import Diagnostics

MIN_SOUND_POINTS = 4
MIN_DRAW_COUNT = 100
PREDICTIVE_GROUPS = ("log_likelihood", "posterior_predictive")
# PyMC's Metropolis, Gibbs and slice steps record these statistics, and cannot diverge.
GRADIENT_FREE_STATISTICS = {"accept", "accepted", "p_jump", "nstep_out"}
HAMILTONIAN_STATISTICS = {"energy", "step_size", "n_steps"}
UNMIXED_R_HAT = 1.1
HIGH_DIVERGENCE_RATE = 0.025
GOOD_R_HAT = 1.01
GOOD_ESS = 400
USABLE_R_HAT = 1.05
USABLE_ESS = 100
USABLE_DIVERGENCE_RATE = 0.0025


class CriterionScore(NamedTuple):
    """The points for one criterion, from 0 to 5, and the reason for them."""

    points: int
    reason: str
    bounds: tuple[int, int] | None = None
    """The minimum and maximum possible points, if `points` is provisional."""

    @property
    def possible_range(self) -> tuple[int, int]:
        """`bounds`, or `points` as both ends if the score is final."""
        return self.bounds or (self.points, self.points)


def score_model_produced(measurement: Measurement) -> CriterionScore:
    """Score from 1 to 5 whether `results.nc` has a usable posterior that the script produced.

    4 points require `MIN_DRAW_COUNT` draws per chain, and 5 also a log-likelihood or posterior
    predictive group.
    """
    if not measurement.has_results:
        return CriterionScore(1, "There is no results.nc.")
    if measurement.diagnostics is None:
        bounds = (2, 5) if measurement.timed_out else None
        return CriterionScore(2, f"{measurement.results_error}.", bounds)
    if measurement.findings:
        return CriterionScore(2, measurement.findings[0].message)
    draws_text = f"{measurement.diagnostics.draws:,} draws a chain"
    if measurement.diagnostics.draws < MIN_DRAW_COUNT:
        return CriterionScore(3, f"The posterior has only {draws_text}.")
    groups = [name for name in PREDICTIVE_GROUPS if name in measurement.contents.groups]
    groups_text = " and ".join(groups) or "no log-likelihood or posterior predictive group"
    return CriterionScore(5 if groups else 4, f"A posterior of {draws_text}, with {groups_text}.")


def score_convergence(
    measurement: Measurement,
    variables: Sequence[ModelVariable],
    *,
    uses_hamiltonian_sampler: bool,
) -> CriterionScore:
    """Score the convergence of the stored draws of a model with `variables`.

    `uses_hamiltonian_sampler` is whether the script calls a sampler that records divergences.
    """
    diagnostics = measurement.diagnostics
    contents = measurement.contents
    if diagnostics is None:
        reason = f"No usable posterior: {measurement.results_error or 'there is no results.nc'}."
        return CriterionScore(0, reason, (0, 5) if measurement.timed_out else None)
    if measurement.findings:
        return CriterionScore(0, "No usable posterior: the draws are not from the model.")
    free_variables = [variable for variable in variables if variable.role == "free"]
    for variable in free_variables:
        if variable.name in contents.non_finite_variables:
            reason = f"No usable posterior: `{variable.name}` has draws that are not finite."
            return CriterionScore(0, reason)
    # An indicator can legitimately be constant, and so can the weight of a single component.
    stuck_names = [
        variable.name
        for variable in free_variables
        if variable.name in contents.constant_variables
        and not variable.is_discrete
        and variable.family != "dirichlet"
    ]
    if diagnostics.draws > 1 and (stuck_names or contents.is_all_constant):
        subject = f"`{stuck_names[0]}`" if stuck_names else "The sampler"
        return CriterionScore(1, f"{subject} never leaves its starting value.")
    is_all_discrete = bool(free_variables) and all(
        variable.is_discrete for variable in free_variables
    )
    statistics = set(contents.sampler_statistics)
    can_diverge = bool(statistics & HAMILTONIAN_STATISTICS) or (
        uses_hamiltonian_sampler
        and not is_all_discrete
        and not statistics & GRADIENT_FREE_STATISTICS
    )
    return _score_diagnostics(diagnostics, can_diverge=can_diverge)


def _score_diagnostics(diagnostics: Diagnostics, *, can_diverge: bool) -> CriterionScore:
    """Score R-hat, ESS and the divergence rate from 1 to 5 against their thresholds.

    `can_diverge` is whether the sampler should have recorded divergences. If so, a missing
    divergence count limits the score to 3.
    """
    r_hat = diagnostics.r_hat
    divergence_count = diagnostics.divergences
    ess = min(diagnostics.ess_bulk or 0, diagnostics.ess_tail or 0)
    divergence_rate = (divergence_count or 0) / (diagnostics.chains * diagnostics.draws)
    statistic_texts = ["no R-hat" if r_hat is None else f"R-hat {r_hat:.4g}", f"ESS {ess:,.0f}"]
    if divergence_count is not None:
        statistic_texts.append(f"{divergence_count:,} divergent draws")
    elif can_diverge:
        statistic_texts.append("no sampler statistics")
    reason = f"At worst {', '.join(statistic_texts)}"
    if divergence_count:
        reason += f" ({divergence_rate:.2%})"
    reason += f"; the worst parameter is `{diagnostics.worst_parameter}`." if ess else "."
    if r_hat is not None and r_hat >= UNMIXED_R_HAT:
        return CriterionScore(1, reason)
    if divergence_rate > HIGH_DIVERGENCE_RATE:
        return CriterionScore(2, reason)
    if diagnostics.chains < 2:
        return CriterionScore(3, f"One chain cannot show convergence. {reason}")
    if r_hat is None or (divergence_count is None and can_diverge):
        return CriterionScore(3, reason)
    if r_hat < GOOD_R_HAT and ess > GOOD_ESS and not divergence_count:
        return CriterionScore(5, reason)
    if r_hat < USABLE_R_HAT and ess > USABLE_ESS and divergence_rate < USABLE_DIVERGENCE_RATE:
        return CriterionScore(4, reason)
    return CriterionScore(3, reason)
