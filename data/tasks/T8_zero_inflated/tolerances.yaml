# The share among these 500 ponds alone is 0.6 times as wide as the population's.
share_with_newts: {narrowest: 0.75}
