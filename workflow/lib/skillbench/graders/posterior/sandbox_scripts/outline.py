"""Build the outline of a model that the replay recovered, for the static checks to read."""

from typing import Any

import numpy as np

from . import graphs
from .candidate_model import CandidateModel
from .graphs import Node

CANONICAL_OPERATIONS = {
    "cumop": "cumsum",
    "xcumreduce": "cumsum",
    "sortop": "sort",
    "truediv": "div",
    "erfc": "erf",
    "erfcx": "erf",
    "logsoftmax": "softmax",
}


def build_outline(candidate: CandidateModel) -> dict[str, Any]:
    """Return the JSON of the `ModelOutline` of `candidate`, derived from its PyTensor graph."""
    model = candidate.model
    variables_by_role = {
        "free": model.free_RVs,
        "observed": model.observed_RVs,
        "derived": model.deterministics,
        "potential": model.potentials,
    }
    options = candidate.sampler_options | dict(candidate.sampler_options.get("nuts") or {})
    options |= candidate.sampler_options.get("nuts_sampler_kwargs") or {}
    return {
        "parts": [
            _describe_variable(candidate, variable, role)
            for role, variables in variables_by_role.items()
            for variable in variables
        ],
        "dimensions": list(map(str, model.coords)),
        "options": {
            name: float(value) if isinstance(value, float) else None
            for name, value in options.items()
            if value is not None
        },
    }


def _describe_variable(candidate: CandidateModel, variable: Node, role: str) -> dict[str, Any]:
    """Return the JSON of the `ModelVariable` for `variable`, which has `role` in the model."""
    model = candidate.model
    other_rvs = [rv for rv in model.basic_RVs if rv is not variable]
    ancestors = graphs.list_ancestors([variable], other_rvs)
    parents = [node for node in ancestors if node in other_rvs]
    dependent_nodes = graphs.find_descendants(ancestors, parents).difference(parents)
    operations = map(graphs.get_operation_name, dependent_nodes)
    components = [
        node
        for node in ancestors
        if graphs.is_numeric(node)
        and node not in other_rvs
        and node.owner
        and any(map(graphs.is_random_generator, node.owner.inputs))
    ]
    transform = model.rvs_to_transforms.get(variable)
    transforms = getattr(transform, "transform_list", [transform])
    # Integer constants in a graph are mostly shapes, unless a distribution takes them directly.
    size_nodes = {
        node
        for component in components
        for node in graphs.list_ancestors(_get_size_inputs(component), other_rvs)
    }
    prior_nodes = [node for node in ancestors if node not in size_nodes] if role == "free" else []
    magnitudes = [
        np.abs(value[np.isfinite(value)]).max(initial=0)
        for value in map(graphs.get_constant_value, prior_nodes)
        if value is not None and value.dtype.kind in "fiu"
    ]
    example_value = candidate.example_values.get(variable.name)
    return {
        "name": variable.name,
        "role": role,
        "family": graphs.get_family_name(variable) if role in ("free", "observed") else "",
        "components": sorted(set(map(graphs.get_family_name, components))),
        "parents": [parent.name for parent in parents],
        "operations": sorted({CANONICAL_OPERATIONS.get(name, name) for name in operations}),
        "vector": variable.ndim > 0 if example_value is None else example_value.size > 1,
        "discrete": not variable.dtype.startswith("float"),
        "ordered": any("ordered" in type(step).__name__.lower() for step in transforms),
        "largest_setting": float(max(magnitudes, default=0)),
        "labelled": any(model.named_vars_to_dims.get(variable.name) or ()),
    }


def _get_size_inputs(variable: Node) -> list[Node]:
    """Return the `size` parameter of a random variable in a list, which is empty if it has none."""
    op = variable.owner.op
    size = op.size_param(variable.owner) if hasattr(op, "size_param") else None
    return [] if size is None else [size]
