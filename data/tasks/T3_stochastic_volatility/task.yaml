title: Volatility of the S&P 500
answers:
  quarter_volatility: >-
    The volatility averaged over the trading days of a calendar quarter. A day's volatility is the standard
    deviation of that day's return, as a fraction like `returns`, and not annualised. 5 values, in the order
    2008 Q4, 2009 Q1, 2009 Q4, 2010 Q2, 2011 Q1.
  tail_probability: >-
    The probability that a day's return lies more than 3 times that day's volatility from its expected value,
    in either direction. Average over the days if it varies. One value, from 0 to 1.
