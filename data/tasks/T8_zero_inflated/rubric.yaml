steps:
  - text: The catch has a likelihood for counts.
    check: likelihood Poisson NegativeBinomial ZeroInflatedPoisson ZeroInflatedNegativeBinomial
  - text: It is zero-inflated, so that a zero can come from an empty pond or from an unlucky trap.
    check: mixture
  - text: Fish act on the chance that newts are present, through a logit or similar link, and vegetation on the catch rate.
    check: mixture and operation sigmoid erf
  - text: The nights of trapping enter as exposure, so that the expected catch is proportional to them.
  - text: The priors are proper and suit the logit and log scales.
    check: priors_under 10
practices:
  - text: presence that is summed out, not sampled
    check: marginalised
