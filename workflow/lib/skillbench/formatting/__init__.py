"""Formatters shared by the analysis, the report and the commands.

This package imports only `skillbench.stats` and `skillbench.text`, so `compare` starts quickly.
"""
