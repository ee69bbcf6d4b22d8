steps:
  - text: The yield is regressed on the true nitrogen, which is latent or integrated out, and not on the reading.
    check: hierarchy
  - text: Each reading is the true value plus an error whose standard deviation is that row's nitrogen_se.
    check: hierarchy
  - text: The true nitrogen has a population distribution whose mean and spread are learned.
    check: hyperpriors
  - text: The yield has noise of its own, apart from the error of the reading.
    check: likelihood Normal StudentT MvNormal and prior HalfNormal Exponential HalfCauchy HalfStudentT LogNormal Gamma InverseGamma
  - text: The priors are proper and suit the units of the data.
    check: priors_under 101
