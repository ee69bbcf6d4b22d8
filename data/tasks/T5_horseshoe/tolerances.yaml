# The prior sets the width of an effect near zero: a spike and slab is far narrower than a lasso.
predictor_effect: {shift: 1.1, narrowest: 0.03, widest: 2.7}
