"""The measure, judge and score steps, applied to every run of a study."""
