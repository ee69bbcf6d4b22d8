"""Stubs of PyMC's and nutpie's samplers that return synthetic draws, and a lazy ArviZ import."""

import importlib.util
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any

import numpy as np
import pymc as pm
from pymc.step_methods.compound import BlockedStep

from .candidate_model import CandidateModel
from .results_file import Array

SYNTHETIC_DRAW_COUNT = 30
JITTER_SD = 0.05
FORWARDED_OPTIONS = ("var_names", "idata_kwargs", "return_inferencedata")
# The sampler statistics of both PyMC and nutpie.
STATISTIC_DTYPES = {
    **dict.fromkeys(("lp", "logp", "energy", "energy_error", "step_size"), np.float64),
    **dict.fromkeys(("acceptance_rate", "mean_tree_accept", "max_energy_error"), np.float64),
    **dict.fromkeys(("n_steps", "depth", "tree_depth"), np.int64),
    **dict.fromkeys(("diverging", "maxdepth_reached", "reached_max_treedepth"), np.bool_),
}


class JitterStep(BlockedStep):  # type: ignore[misc]
    """A PyMC step method that draws independent points near the model's initial point."""

    name = "jitter"
    stats_dtypes_shapes: dict[str, Any] = {
        name: (dtype, []) for name, dtype in STATISTIC_DTYPES.items()
    }

    def __init__(self, variables: list[Any], *, candidate: CandidateModel, **_: Any) -> None:
        self.vars = variables
        self.candidate = candidate
        self.rng = np.random.default_rng(0)

    def step(self, point: dict[str, Array]) -> tuple[dict[str, Array], list[dict[str, Any]]]:
        """Return a jittered point and placeholder statistics, ignoring the current `point`."""
        values = self.candidate.draw_jittered_point(self.rng, JITTER_SD)
        statistics = {
            name: False if dtype is np.bool_ else dtype(1 + self.rng.random())
            for name, dtype in STATISTIC_DTYPES.items()
        }
        names = [variable.name for variable in self.vars]
        return dict(zip(names, values, strict=True)), [statistics]


def sample_synthetic_draws(original_sample: Callable[..., Any], candidate: CandidateModel) -> Any:
    """Return placeholder draws of the model of `candidate`, structured like a real sampler result.

    `original_sample` is the unpatched `pm.sample`, which is called with `JitterStep`.
    """
    requested = candidate.sampler_options
    return original_sample(
        SYNTHETIC_DRAW_COUNT,
        tune=0,
        chains=requested.get("chains") or 4,
        initvals=candidate.example_values,
        step=JitterStep(candidate.model.value_vars, candidate=candidate, model=candidate.model),
        model=candidate.model,
        cores=1,
        progressbar=False,
        random_seed=0,
        compute_convergence_checks=False,
        **{name: requested[name] for name in FORWARDED_OPTIONS if name in requested},
    )


@dataclass(frozen=True)
class CompiledModelStub:
    """Replaces the result of `nutpie.compile_pymc_model`, which takes seconds to compile."""

    model: Any
    options: dict[str, Any]
    data: dict[str, Any]

    def with_data(self, **data: Any) -> CompiledModelStub:
        """Return a copy with updated `data`, as nutpie's method of this name does."""
        return replace(self, data=self.data | data)

    def with_transform_adapt(self, **_: Any) -> CompiledModelStub:
        """Return this stub unchanged: nutpie's adaptation does not affect the model."""
        return self


def patch_nutpie(handle_sampler_call: Callable[..., Any]) -> None:
    """Make nutpie compile nothing, and call `handle_sampler_call(model, options)` to sample."""
    import nutpie

    def compile_model(model: Any, **options: Any) -> CompiledModelStub:
        return CompiledModelStub(model, options, {})

    def sample_model(compiled_model: CompiledModelStub, **options: Any) -> Any:
        pm.set_data(compiled_model.data, model=compiled_model.model)
        return handle_sampler_call(compiled_model.model, compiled_model.options | options)

    nutpie.compile_pymc_model = nutpie.compile_pymc.compile_pymc_model = compile_model
    nutpie.sample = sample_model


class _LazyArviz(ModuleType):
    """A placeholder module that imports ArviZ on first attribute access."""

    def __getattr__(self, name: str) -> Any:
        # `inspect` reads this attribute of every module, which must not trigger the import.
        if name == "__file__":
            raise AttributeError(name)
        return getattr(import_arviz(), name)


def defer_arviz_import() -> None:
    """Make `import arviz` lazy: it takes a third of a replay, and is mostly used after sampling.

    `importlib.util.LazyLoader` is unsuitable, because the import statement itself triggers it.
    """
    if "arviz" not in sys.modules and (module_spec := importlib.util.find_spec("arviz")):
        sys.modules["arviz"] = _LazyArviz("arviz")
        sys.modules["arviz"].__spec__ = module_spec


def import_arviz() -> ModuleType:
    """Import and return the real ArviZ, replacing the lazy placeholder."""
    if isinstance(sys.modules.get("arviz"), _LazyArviz):
        del sys.modules["arviz"]
    return importlib.import_module("arviz")
