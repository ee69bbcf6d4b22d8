title: Growth rates that vary with starting size
answers:
  mean_start: >-
    The mean true height at planting (week 0) in the population of seedlings, in centimetres. One value.
  mean_growth: >-
    The mean growth rate in that population, in centimetres a week. One value.
  start_sd: >-
    The standard deviation of true height at planting in that population, in centimetres. One value.
  growth_sd: >-
    The standard deviation of growth rate in that population, in centimetres a week. One value.
  start_growth_correlation: >-
    The correlation in that population between true height at planting and growth rate. One value, from -1 to
    1.
