"""The Python side of the Snakemake workflow: event handlers, input functions and job bodies."""
