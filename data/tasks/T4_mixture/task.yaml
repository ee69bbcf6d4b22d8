title: Gaussian mixture
answers:
  density: >-
    The probability density of a new measurement, in the units of `x`. 5 values, at x = -5, -2.5, 0, 2.5 and
    5.
  outer_mean: >-
    In each draw, take the subpopulation that a measurement of -5 most probably came from, and then the one
    that a measurement of 5 most probably came from. These are their means, in the units of `x`. 2 values, in
    that order.
  outer_sd: >-
    The standard deviations of the same two subpopulations, in the units of `x`. 2 values, in the same order.
  outer_share: >-
    Their shares of the whole population, each from 0 to 1. 2 values, in the same order.
