title: A smooth curve through 3,000 points
answers:
  true_temperature: >-
    The true temperature, without sensor noise, in degrees Celsius. 5 values, at 5, 20, 35, 60 and 90 km.
  noise_sd: >-
    The standard deviation of the sensor noise in one reading, in degrees Celsius. One value.
  alike_distance: >-
    The distance over which temperatures stay alike, in kilometres. In each draw, take the true temperature at
    0, 0.5, 1, ..., 100 km. Find the smallest distance at which the mean squared difference between points
    that far apart equals the variance of all 201 points, interpolating linearly between multiples of 0.5 km.
    One value.
