# The kernel sets how closely the curve follows the noise.
true_temperature: {shift: 1.3}
# Any fit to all of the readings knows the noise equally well.
noise_sd: {narrowest: 0.7, widest: 1.35}
