steps:
  - text: The temperature is an unknown smooth function of position, with a Gaussian process prior or an equivalent.
    check: operation dot cholesky or random_walk or prior MvNormal
  - text: The process is approximated (Hilbert space, inducing points or another basis), with no 3,000 by 3,000 matrix to factorise.
    check: operation dot or random_walk
  - text: The approximation is fine enough, and its domain wide enough, for the length scales that the prior allows.
  - text: The length scale and amplitude are learned, under proper priors that suit a line of 100 km.
    check: prior LogNormal InverseGamma Gamma HalfNormal Exponential
  - text: The sensor noise is estimated apart from the curve.
    check: likelihood Normal StudentT
practices:
  - text: a curve that is stored with the posterior
    check: stores_vector
