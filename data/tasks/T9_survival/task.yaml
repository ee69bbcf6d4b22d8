title: Censored lifetimes
answers:
  median_lifetime: >-
    The median lifetime of a pump with the new seal at a load of 0.5, in months. One value.
  seal_effect: >-
    The median lifetime with the new seal divided by that with the standard seal, both at a load of 0.5. One
    value, a ratio.
  load_effect: >-
    The median lifetime at a load of 0.8 divided by that at a load of 0.4, both with the standard seal. One
    value, a ratio.
  ageing: >-
    For a pump with the new seal at a load of 0.5, the probability that it fails in its second year if it
    survived the first, divided by the probability that it fails in its first year. One value, a ratio.
