title: Job satisfaction on an ordered scale
datasets: [gss_2022]
answers:
  answer_shares: >-
    The model's probability of each answer to `satjob`, averaged over the 487 people. 4 values that sum to 1,
    in the order 1 to 4.
  low_mood_effect: >-
    The probability of being very satisfied (`satjob` = 4) with `hlthdep` set to 3, minus that with it set to
    1. Keep each person's other columns as they are, and average over the 487 people. One value, from -1 to 1.
  age_effect: >-
    The same difference in probability, for age 60 minus age 30. One value.
  sex_effect: >-
    The same difference in probability, for female minus male. One value.
