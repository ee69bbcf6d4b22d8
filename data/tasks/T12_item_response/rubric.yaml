steps:
  - text: Each answer is a Bernoulli outcome, through a logit or probit link.
    check: likelihood Bernoulli Binomial
  - text: Each student has an ability, and each question a difficulty or an intercept.
    check: likelihood Bernoulli Binomial and operation sub add
  - text: Each question has a discrimination of its own, which multiplies the ability.
    check: operation mul
  - text: The scale is identified, by fixing the abilities' mean and spread and keeping the discriminations positive, or in an equivalent way.
    check: prior LogNormal HalfNormal Gamma Exponential TruncatedNormal or operation exp
  - text: The priors are proper and suit the logit scale.
    check: priors_under 10
