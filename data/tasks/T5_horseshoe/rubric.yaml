steps:
  - text: The coefficients have a prior that shrinks most of them towards zero.
    check: shrinkage
  - text: The shrinkage has a global scale and a local scale for each predictor.
    check: shrinkage and global_local
  - text: It is a regularised horseshoe or an R2D2 prior, or another that leaves a few large effects unshrunk.
    check: shrinkage and regularised
  - text: The sampler is set up for the prior's narrow neck, as by a target_accept of 0.95 or more.
    check: target_accept 0.95
  - text: The script says which predictors matter, from their posterior intervals or probabilities, or saves each effect.
    check: summarises
practices:
  - text: non-centred shrinkage
    check: shrinkage and non_centred
