steps:
  - text: The likelihood treats the outcome as ordered levels, not as a number or as unordered categories.
    check: ordinal
  - text: It is an ordered logit or probit, built in or written out.
    check: cumulative_link
  - text: The cutpoints are kept in order, by a transform, positive increments or an equivalent.
    check: cumulative_link and ordered
  - text: The cutpoints' priors are proper and suit the latent scale.
    check: cumulative_link and priors_under 20
  - text: No variable has the name of a dimension.
    check: distinct_names
practices:
  - text: cutpoints that are ordered by construction
    check: cumulative_link and ordered
