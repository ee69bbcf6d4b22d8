"""The grader of `model.py` and `results.nc`, and the only package that is specific to PyMC."""
