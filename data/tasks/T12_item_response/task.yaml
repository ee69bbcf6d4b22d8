title: Abilities and test questions
answers:
  chance_correct: >-
    The probability that a student of average ability answers the question rightly. 5 values, for questions 1,
    4, 7, 11 and 14.
  separation: >-
    The probability of a right answer for a student whose ability is one standard deviation of the population
    above average, minus that for a student one below. 5 values, for the same questions in the same order.
  student_ability: >-
    A student's ability, in standard deviations of the population above its average, so that a stronger
    student has a higher value. 4 values, for students 1, 2, 5 and 6.
