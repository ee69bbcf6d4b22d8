# Room for a log-logistic or log-normal lifetime, and for a hazard of free shape.
median_lifetime: {shift: 1.7}
seal_effect: {shift: 1.2}
load_effect: {shift: 1.2}
ageing: {shift: 3.2, narrowest: 0.5, widest: 3}
