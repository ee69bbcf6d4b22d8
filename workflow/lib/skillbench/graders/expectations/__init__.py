"""Grade a submission by asking the judge about expectations, as in skill-creator's `evals.json`."""
