steps:
  - text: The seedlings' effects come from a population whose means and spreads are learned.
    check: hierarchy
  - text: Both the starting height and the growth rate vary by seedling.
    check: hierarchy and operation mul or prior LKJCholeskyCov LKJCorr
  - text: The two effects are modelled jointly, with an LKJ prior or another prior on their correlation.
    check: prior LKJCholeskyCov LKJCorr or hierarchy and prior Beta Uniform
  - text: The correlation that is saved is that of height at week 0 with growth, in the population.
  - text: The priors are proper and suit heights of some tens of centimetres.
    check: priors_under 100
practices:
  - text: a non-centred hierarchy
    check: hierarchy and non_centred
