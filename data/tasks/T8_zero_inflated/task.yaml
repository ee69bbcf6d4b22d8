title: Counts with extra zeros
answers:
  share_with_newts: >-
    The share of ponds that hold newts, in a large population of ponds with the same mix of `fish` and
    `vegetation` as these 500. One value, from 0 to 1.
  fish_effect: >-
    The probability that a pond with fish holds newts, minus that for a pond without fish. One value, from -1
    to 1.
  nightly_catch: >-
    The expected number caught in one night, in a pond that holds newts, has no fish and has `vegetation` 0.5.
    One value.
  vegetation_effect: >-
    The expected nightly catch in a pond that holds newts at `vegetation` 0.8, divided by that at 0.2. One
    value, a ratio.
