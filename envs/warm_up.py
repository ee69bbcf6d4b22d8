"""Fill the compile cache in HOME. This runs in the agent's Python, without skillbench.

PyTensor compiles a kernel for each operation of a graph, and then the whole graph with its data.
Only the kernels are reusable by other models, so only they are compiled here. The models cover
common priors and likelihoods, on random data. Never add a task's solution or its data.
"""

import fcntl
import multiprocessing
import os
import traceback
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from pathlib import Path
from typing import Any
from unittest.mock import patch

import arviz as az
import numpy as np
import pymc as pm

# Over 255 rows, because kernels are typed by the smallest integer that holds an index.
ROW_COUNT = 300
COLUMN_COUNT = 5
GROUP_COUNT = 6
MAX_WORKER_COUNT = 4

rng = np.random.default_rng(0)
# Kernels are typed by memory layout too, and a data frame returns its columns in Fortran order.
PREDICTORS = np.asfortranarray(rng.normal(size=(ROW_COUNT, COLUMN_COUNT)))
REAL_OUTCOMES = rng.normal(size=ROW_COUNT)
COUNT_OUTCOMES = rng.poisson(2, ROW_COUNT)
GROUP_INDICES = rng.integers(GROUP_COUNT, size=ROW_COUNT)


def create_linear_predictor(predictors: Any = PREDICTORS) -> Any:
    """Return the product of `predictors` and a new vector of normally distributed slopes."""
    return pm.math.dot(predictors, pm.Normal("slopes", 0, 1, dims="column"))


def create_ordered_vector(name: str) -> Any:
    """Return a normal vector called `name` that is constrained to be increasing."""
    ordered = pm.distributions.transforms.ordered
    return pm.Normal(name, np.linspace(-1, 1, COLUMN_COUNT), 2, dims="column", transform=ordered)


def define_linear_regression() -> None:
    """Add a linear regression with a normal likelihood to the current model."""
    mean = pm.Normal("intercept", 0, 5) + create_linear_predictor()
    pm.Normal("y", mean, pm.HalfNormal("sd", 1), observed=REAL_OUTCOMES, dims="row")


def define_ordinal_regression(predictors: Any = PREDICTORS) -> None:
    """Add an ordered logistic regression on `predictors` to the current model."""
    pm.OrderedLogistic(
        "y",
        create_linear_predictor(predictors),
        create_ordered_vector("cuts"),
        observed=GROUP_INDICES,
        dims="row",
    )


def define_c_order_ordinal_regression() -> None:
    """Add the ordered logistic regression, with its predictors in C memory order."""
    define_ordinal_regression(np.ascontiguousarray(PREDICTORS))


def define_normal_mixture() -> None:
    """Add a mixture of normal distributions with ordered means to the current model."""
    weights = pm.Dirichlet("weights", np.ones(COLUMN_COUNT), dims="column")
    sds = pm.HalfNormal("sds", 1, dims="column")
    pm.NormalMixture(
        "y", weights, create_ordered_vector("means"), sds, observed=REAL_OUTCOMES, dims="row"
    )


def define_random_walk() -> None:
    """Add a Gaussian random walk with Student-t observations to the current model."""
    step = pm.Exponential("step", 1)
    start = pm.Normal.dist(0, 1)
    level = pm.GaussianRandomWalk("level", sigma=step, init_dist=start, dims="row")
    nu = pm.Gamma("nu", 2, 0.1)
    sd = pm.LogNormal("sd", 0, 1)
    pm.StudentT("y", nu=nu, mu=level, sigma=sd, observed=REAL_OUTCOMES, dims="row")


def define_hierarchical_counts() -> None:
    """Add a negative binomial likelihood with non-centred group effects to the current model."""
    offsets = pm.Normal("offsets", 0, 1, dims="group") * pm.HalfCauchy("spread", 1)
    effects = pm.Deterministic("effects", pm.Normal("mean", 0, 1) + offsets)
    rate = pm.math.exp(effects[GROUP_INDICES])
    pm.NegativeBinomial(
        "y", mu=rate, alpha=pm.Exponential("alpha", 1), observed=COUNT_OUTCOMES, dims="row"
    )


def define_logistic_regression() -> None:
    """Add a logistic regression with a shrinkage prior to the current model."""
    scales = pm.HalfStudentT("scales", nu=4, sigma=1, dims="column")
    variance = pm.InverseGamma("variance", 3, 2)
    slopes = pm.Normal("slopes", 0, 1, dims="column") * scales * pm.math.sqrt(variance)
    logit = pm.math.dot(pm.Data("x", PREDICTORS), slopes)
    pm.Bernoulli("y", logit_p=logit, observed=COUNT_OUTCOMES > 1, dims="row")


def define_poisson_trend() -> None:
    """Add a Poisson likelihood whose log rate is a random walk to the current model."""
    trend = pm.Normal("steps", 0, 1, dims="row").cumsum() * pm.HalfNormal("step", 1)
    rate = pm.Deterministic("rate", pm.math.exp(trend))
    pm.Poisson("y", rate * pm.Beta("share", 2, 2), observed=COUNT_OUTCOMES, dims="row")


MODEL_DEFINITIONS = (
    define_ordinal_regression,
    define_normal_mixture,
    define_random_walk,
    define_c_order_ordinal_regression,
    define_logistic_regression,
    define_hierarchical_counts,
    define_poisson_trend,
)


def build_model(define_variables: Callable[[], None]) -> Any:
    """Return a new PyMC model with the variables that `define_variables` adds."""
    coords = {"row": range(ROW_COUNT), "column": range(COLUMN_COUNT), "group": range(GROUP_COUNT)}
    with pm.Model(coords=coords) as model:
        define_variables()
    return model


def fit_example_model() -> None:
    """Sample, save and summarize one model as an agent would, which also tests the environment."""
    with build_model(define_linear_regression):
        pm.sample_prior_predictive(5)
        trace = pm.sample(50, tune=50, chains=2, cores=1, random_seed=0, progressbar=False)
        pm.compute_log_likelihood(trace, progressbar=False)
        pm.sample_posterior_predictive(trace, progressbar=False)
    trace.to_netcdf("results.nc")
    az.summary(trace)


def compile_kernels(function: Any) -> None:
    """Compile the kernels of the PyTensor `function`, but not its graph, by inferring its types."""
    numba: Any = import_module("numba")
    input_values = [
        variable.get_value()
        if hasattr(variable, "get_value")
        else np.ones([2] * variable.ndim, variable.dtype)
        for variable in function.maker.fgraph.inputs
    ]
    # A graph that can be cached is behind a wrapper.
    dispatcher = function.vm.jit_fn
    graph = dispatcher.py_func.__globals__.get("jitable_func", dispatcher).py_func
    cpu_target = numba.core.registry.cpu_target
    cpu_target.target_context.refresh()
    function_ir = numba.core.compiler.run_frontend(graph)
    input_types = tuple(map(numba.typeof, input_values))
    infer_types = numba.core.typed_passes.type_inference_stage
    infer_types(
        cpu_target.typing_context, cpu_target.target_context, function_ir, input_types, None
    )


def compile_model_kernels(define_variables: Callable[[], None]) -> None:
    """Compile a model's kernels for sampling, the log-likelihood and predictive draws.

    A failure is printed, not raised.
    """
    try:
        import nutpie
        from pymc.model.transform.conditioning import remove_value_transforms

        model = build_model(define_variables)
        with patch("numba.cfunc"):
            sampler = nutpie.compile_pymc_model(model)
        untransformed_model = remove_value_transforms(model)
        options = {"mode": "NUMBA", "on_unused_input": "ignore"}
        for function in (
            sampler.logp_func,
            sampler.expand_func,
            pm.compile(
                untransformed_model.value_vars,
                untransformed_model.logp(untransformed_model.observed_RVs, sum=False),
                **options,
            ),
            pm.compile(model.free_RVs, model.observed_RVs, **options),
        ):
            compile_kernels(function)
    except Exception:
        # Other pins may lack nutpie or these internals. Their runs are slower, but still valid.
        print(f"Not warmed: {define_variables.__name__}\n{traceback.format_exc()}", flush=True)


def serialize_cache_writes() -> None:
    """Patch numba to hold a file lock while it saves a cache entry.

    Concurrent saves can leave its index pointing to another process's code.
    """
    try:
        from numba.core.caching import IndexDataCacheFile
    except ImportError:
        return
    cache_file: Any = IndexDataCacheFile
    original_save = cache_file.save

    def save_with_lock(*arguments: Any) -> None:
        with Path("cache.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            original_save(*arguments)

    cache_file.save = save_with_lock


def main() -> None:
    """Configure PyTensor, then fit one model and compile the others' kernels in parallel."""
    # PyTensor's C backend warns that it is "severely degraded" when it finds no BLAS to link, and
    # an agent may spend turns on that. It then calls NumPy's and SciPy's, which are as fast.
    (Path.home() / ".pytensorrc").write_text("[blas]\nldflags =\n")
    worker_count = min(MAX_WORKER_COUNT, os.cpu_count() or 1)
    # Not forked, which is unsafe on macOS once its system libraries are loaded.
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(worker_count, context, initializer=serialize_cache_writes) as pool:
        futures = [
            pool.submit(fit_example_model),
            *(
                pool.submit(compile_model_kernels, define_variables)
                for define_variables in MODEL_DEFINITIONS
            ),
        ]
        for future in futures:
            future.result()


if __name__ == "__main__":
    main()
