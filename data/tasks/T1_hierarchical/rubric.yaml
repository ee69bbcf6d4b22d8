steps:
  - text: The schools' effects come from one shared population, so that they are partly pooled.
    check: hierarchy
  - text: The population's mean and spread both have priors and are learned.
    check: hyperpriors
  - text: The effects are non-centred, or integrated out, so that the sampler meets no funnel.
    check: non_centred
  - text: The priors are proper and suit effects of some tens of points.
    check: priors_under 100
  - text: Each school's effect is stored in the posterior.
    check: stores_vector
practices:
  - text: a non-centred hierarchy
    check: hierarchy and non_centred
