# The prior on discriminations moves the flattest and the sharpest question.
separation: {shift: 1.3}
