title: A change at an unknown time
answers:
  first_week_after: >-
    The first week whose faults came at the new rate, numbered as in `week`. One value, a whole number in each
    draw.
  rate_before: >-
    The expected number of faults in a week before the adjustment. One value.
  rate_after: >-
    The expected number of faults in a week after the adjustment. One value.
