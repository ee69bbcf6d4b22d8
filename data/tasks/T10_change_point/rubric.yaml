steps:
  - text: The faults have a likelihood for counts.
    check: likelihood Poisson NegativeBinomial
  - text: The rate has one steady level before the change and another after it.
    check: operation switch sigmoid tanh logsumexp
  - text: The time of the change is a parameter, with a prior over the whole period.
    check: prior Uniform DiscreteUniform Beta Categorical or marginalised
  - text: The time is summed out, or the step is smoothed, or a discrete sampler is used; no gradient is taken through a hard step.
    check: operation sigmoid tanh logsumexp or prior DiscreteUniform Categorical
  - text: The rates are positive, with proper priors that suit a few faults a week.
    check: priors_under 200
practices:
  - text: a change that a gradient sampler can move
    check: operation sigmoid tanh logsumexp
