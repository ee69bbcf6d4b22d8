"""One `Dialect` for each model API."""
