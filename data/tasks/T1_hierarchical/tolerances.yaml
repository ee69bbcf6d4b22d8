# Room for flat priors, for Normal(0, 5) and half-Cauchy(5), and for one that avoids a spread of zero.
school_effect: {shift: 0.6, narrowest: 0.7, widest: 2}
overall_effect: {shift: 0.7, narrowest: 0.7, widest: 1.8}
effect_spread: {shift: 0.9, widest: 2}
