steps:
  - text: Lifetimes have a distribution on the positive numbers, or a hazard model.
    check: likelihood Weibull LogNormal Gamma Exponential Gumbel or calls Weibull
  - text: A pump that is still running enters as right-censored, through its survival probability.
    check: calls Censored logccdf Potential
  - text: The seal and the load act on the lifetime or the hazard through a log link.
    check: operation exp
  - text: The hazard can change with age, and the median lifetime is derived correctly from the parameters.
    check: calls Weibull LogNormal Gumbel and calls Deterministic
  - text: The priors are proper and suit lifetimes of months to years.
    check: priors_under 100
practices:
  - text: censoring within the likelihood, which keeps predictive checks possible
    check: calls Censored CustomDist
