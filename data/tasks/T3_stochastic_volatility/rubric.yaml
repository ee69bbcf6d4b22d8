steps:
  - text: It is a time series model in which the returns' scale changes from day to day.
    check: changing_scale
  - text: The log scale is a latent random walk, or an equivalent such as a cumulative sum or an AR(1) process, or the scale follows a recursion such as GARCH.
    check: random_walk
  - text: The returns have a Student-t likelihood, or another with heavy tails.
    check: likelihood StudentT
  - text: The series reaches the likelihood through the right link, and the reported volatility is the return's standard deviation.
    check: changing_scale and operation exp pow
  - text: The step size and the degrees of freedom have proper priors that suit daily returns.
    check: random_walk and priors_under 101
practices:
  - text: a latent series that is stored as the volatility
    check: random_walk and stores_vector
