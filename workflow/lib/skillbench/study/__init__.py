"""A study's settings, arms, plan and run keys.

Avoid slow imports here: every Snakemake process loads this package.
"""
