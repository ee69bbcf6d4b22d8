"""Compute a study's verdicts, CSV tables and hierarchical model from its scores."""
