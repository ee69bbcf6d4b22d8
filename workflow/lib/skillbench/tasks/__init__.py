"""Tasks, the readers of each task format, and the datasets that tasks share."""
