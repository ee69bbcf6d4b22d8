"""The grader interface and its implementations, which turn a run's submission into a score."""
