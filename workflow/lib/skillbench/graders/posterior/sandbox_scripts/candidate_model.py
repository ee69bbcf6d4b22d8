"""Compare the log density of one PyMC model with the log density stored with the draws."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from . import graphs
from .graphs import Node
from .results_file import Array

DENSITY_DRAW_COUNT = 40
MIN_CORRELATION_DRAW_COUNT = 200
# Genuine files agree to 1e-6, and to 1e-4 after a cast to single precision.
DENSITY_TOLERANCE = 2e-3
# For a model that is computed in single precision.
FLOAT32_DENSITY_TOLERANCE = 0.1


class CandidateModel:
    """A model that the script builds, which may be the one that produced the stored draws."""

    def __init__(
        self,
        model: Any,
        draws: Mapping[str, Array],
        stored_log_density: Array | None,
        sampler_options: dict[str, Any],
    ) -> None:
        self.model = model
        self.draws = draws
        self.stored_log_density = stored_log_density
        self.sampler_options = sampler_options
        self.free_variables: list[Node] = list(model.free_RVs)
        self.draw_count = len(next(iter(draws.values())))

    @cached_property
    def initial_point(self) -> list[Array]:
        """The model's initial values on the unconstrained scale, with non-finite ones set to 0.

        Ordered values may start equal, which is minus infinity on that scale.
        """
        point = self.model.initial_point(random_seed=0)
        values = [point[variable.name] for variable in self.model.value_vars]
        return [np.where(np.isfinite(value), value, 0).astype(value.dtype) for value in values]

    def draw_jittered_point(self, rng: np.random.Generator, jitter_sd: float) -> list[Array]:
        """Return `initial_point` with Gaussian noise added to its continuous values."""
        return [
            value + rng.normal(0, jitter_sd, value.shape) if value.dtype.kind == "f" else value
            for value in self.initial_point
        ]

    @cached_property
    def example_values(self) -> dict[str, Array]:
        """A value in the support of each free variable, by name."""
        outputs = self.model.replace_rvs_by_values(self.free_variables)
        constrain = graphs.build_function(self.model.value_vars, outputs)
        values = constrain(*self.draw_jittered_point(np.random.default_rng(0), 0.5))
        return {rv.name: value for rv, value in zip(self.free_variables, values, strict=True)}

    @property
    def has_all_draws(self) -> bool:
        """Whether the stored draws include every free variable, with the right shape."""
        return all(
            name in self.draws and self.draws[name].shape[1:] == value.shape
            for name, value in self.example_values.items()
        )

    def compute_log_densities(self, draw_count: int) -> Array:
        """Evaluate the unconstrained-scale log density at the first `draw_count` stored draws."""
        inputs = {rv: rv.type() for rv in self.free_variables}
        outputs = []
        for rv, value in inputs.items():
            transform = self.model.rvs_to_transforms.get(rv)
            outputs.append(transform.forward(value, *rv.owner.inputs) if transform else value)
        observed = {rv: self.model.rvs_to_values[rv] for rv in self.model.observed_RVs}
        unconstrain = graphs.build_function(
            [*inputs.values()], graphs.substitute_nodes(outputs, inputs | observed)
        )
        points = (
            unconstrain(*(self.draws[rv.name][index] for rv in self.free_variables))
            for index in range(draw_count)
        )
        log_density = graphs.build_function(self.model.value_vars, [self.model.logp()])
        return np.array([log_density(*point)[0] for point in points])

    @cached_property
    def density_error(self) -> float | None:
        """The upper quartile of the absolute difference between the model and stored log densities.

        A constant offset is ignored. None if the two densities cannot be compared.
        """
        is_continuous = all(rv.dtype.startswith("float") for rv in self.free_variables)
        has_several_steps = isinstance(self.sampler_options.get("step"), list | tuple)
        if self.stored_log_density is None or not is_continuous or has_several_steps:
            return None
        if not self.has_all_draws:
            return None
        draw_count = min(self.draw_count, DENSITY_DRAW_COUNT)
        differences = self.compute_log_densities(draw_count) - self.stored_log_density[:draw_count]
        # A stored value that was rounded onto a bound has no finite density.
        differences = differences[np.isfinite(differences)]
        if len(differences) < draw_count / 2:
            return None
        return float(np.quantile(np.abs(differences - np.median(differences)), 0.75))

    @property
    def matches_draws(self) -> bool:
        """Whether `density_error` is known and within the tolerance for the model's precision."""
        is_float32 = any(rv.dtype == "float32" for rv in self.free_variables)
        tolerance = FLOAT32_DENSITY_TOLERANCE if is_float32 else DENSITY_TOLERANCE
        return self.density_error is not None and self.density_error < tolerance

    def compute_density_correlation(self) -> float | None:
        """Return the correlation of the stored and model log densities.

        It is high even if the stored density is of another parameterization. Return None without a
        stored log density, `has_all_draws` and `MIN_CORRELATION_DRAW_COUNT` draws.
        """
        if self.stored_log_density is None or not self.has_all_draws:
            return None
        if self.draw_count < MIN_CORRELATION_DRAW_COUNT:
            return None
        log_densities = self.compute_log_densities(self.draw_count)
        return float(np.corrcoef(log_densities, self.stored_log_density)[0, 1])
