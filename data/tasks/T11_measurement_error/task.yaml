title: A predictor measured with error
answers:
  nitrogen_slope: >-
    The rise in expected yield for each mg/kg of true nitrogen, in quintals per hectare. One value.
  true_nitrogen_sd: >-
    The standard deviation of true nitrogen in the population of fields, in mg/kg. One value.
