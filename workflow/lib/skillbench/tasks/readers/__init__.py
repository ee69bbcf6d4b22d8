"""One `TaskReader` for each task format."""
