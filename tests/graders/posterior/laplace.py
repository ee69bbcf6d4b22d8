"""Run model.py with `pm.sample` replaced by a Laplace approximation, with true log densities.

It compiles nothing. The draws are exact for a Gaussian posterior, and otherwise approximate.
"""

import sys
from pathlib import Path

import numpy as np
import pymc as pm
import xarray as xr
from pymc.blocking import DictToArrayBijection, RaveledVars
from scipy.optimize import approx_fprime, minimize

SAMPLE_SHAPE = (4, 150)


def sample_laplace(*_, var_names=None, initvals=None, **__):
    """Return draws from a Gaussian at the mode of the current model, as `pm.sample` would."""
    model = pm.modelcontext(None)
    make_initial_point = pm.initial_point.make_initial_point_fn(
        model=model, overrides=initvals, jitter_rvs=set()
    )
    initial_vector = DictToArrayBijection.map(make_initial_point(0))
    logp = model.compile_logp()
    dlogp = model.compile_dlogp()

    def to_point(vector):
        return DictToArrayBijection.rmap(RaveledVars(vector, initial_vector.point_map_info))

    def compute_loss(vector):
        return -logp(to_point(vector))

    def compute_gradient(vector):
        return -dlogp(to_point(vector))

    mode = minimize(compute_loss, initial_vector.data, jac=compute_gradient, tol=0.01).x
    hessian = np.atleast_2d(approx_fprime(mode, compute_gradient, 1e-5))
    covariance = np.linalg.inv((hessian + hessian.T) / 2)
    rng = np.random.default_rng(0)
    points = [*map(to_point, rng.multivariate_normal(mode, covariance, np.prod(SAMPLE_SHAPE)))]
    variables = [rv for rv in model.unobserved_RVs if var_names is None or rv.name in var_names]
    outputs = model.replace_rvs_by_values(variables)
    constrain = model.compile_fn(outputs, inputs=model.value_vars, on_unused_input="ignore")

    def build_variable(name, draws):
        array = np.array(draws).reshape(*SAMPLE_SHAPE, *np.shape(draws[0]))
        return ("chain", "draw", *(f"{name}_{axis}" for axis in range(array.ndim - 2))), array

    columns = zip(variables, zip(*map(constrain, points), strict=True), strict=True)
    statistics = {"lp": [*map(logp, points)], "diverging": [False] * len(points)}
    groups = {
        "posterior": {rv.name: build_variable(rv.name, draws) for rv, draws in columns},
        "sample_stats": {name: build_variable(name, draws) for name, draws in statistics.items()},
    }
    return xr.DataTree.from_dict({name: xr.Dataset(group) for name, group in groups.items()})


pm.sample = sample_laplace
sys.path.insert(0, "")
with Path("model.py").open() as file:
    # The lines after the last save only print, and would need the slow import of ArviZ.
    lines = [line for line in file if not line.startswith(("import arviz", "print(", "az."))]
exec(compile("".join(lines), "model.py", "exec"), {"__name__": "__main__"})
