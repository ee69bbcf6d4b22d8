steps:
  - text: It is a mixture model.
    check: mixture
  - text: It is a Normal mixture with the assignments summed out, or sampled by a method that suits them.
    check: marginalised
  - text: The weights have a Dirichlet prior, or an equivalent one on the simplex.
    check: mixture and prior Dirichlet StickBreakingWeights Beta or mixture and operation softmax
  - text: The means are kept in order, or the draws are relabelled, so that labels cannot switch.
    check: mixture and ordered
  - text: The means start apart, through starting values or priors with distinct centres.
    check: mixture and starting_values or mixture and ordered and priors_under 50
practices:
  - text: components that are ordered by construction
    check: mixture and ordered
