# GARCH is a right answer. It has no latent noise, so it is narrower, and it needs heavier tails.
quarter_volatility: {shift: 2.3, narrowest: 0.15}
tail_probability: {shift: 3.3, narrowest: 0.55, widest: 2}
