title: Eight schools
answers:
  school_effect: >-
    The true effect in each school, in test points. 8 values, in the order A to H.
  overall_effect: >-
    The mean effect in the population of schools that these come from, in test points. One value.
  effect_spread: >-
    How much these schools differ: in each draw, the standard deviation of the eight true effects (dividing by
    7), in test points. One value.
