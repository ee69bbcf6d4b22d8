"""Inspect and evaluate PyTensor graphs, with one interface for PyMC 5 and 6."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pytensor
from pytensor.graph.basic import Constant
from pytensor.tensor.random.type import RandomType

from .results_file import Array

type Node = Any
"""A PyTensor variable."""
IDENTITY_OPERATIONS = (
    "viewop", "identity", "xtensorfromtensor", "tensorfromxtensor", "specifyshape",
)  # fmt: skip


def build_function(inputs: Sequence[Node], outputs: Sequence[Node]) -> Callable[..., list[Array]]:
    """Return a function that evaluates `outputs` with NumPy, casting arguments to `inputs`' types.

    Compiling would take seconds, and the function is called only a few hundred times.
    """
    function = pytensor.function(
        list(inputs), list(outputs), mode="FAST_COMPILE", on_unused_input="ignore"
    )
    dtypes = [node.dtype for node in inputs]
    return lambda *values: function(*map(np.asarray, values, dtypes, strict=False))


def list_ancestors(outputs: Iterable[Node], blockers: Iterable[Node] = ()) -> list[Node]:
    """List `outputs` and their ancestors in topological order, not searching past `blockers`."""
    blocker_set = set(blockers)
    visited = set()
    sorted_nodes = []
    stack = [(node, False) for node in outputs]
    while stack:
        node, is_expanded = stack.pop()
        if is_expanded:
            sorted_nodes.append(node)
        elif node not in visited:
            visited.add(node)
            stack.append((node, True))
            if node.owner and node not in blocker_set:
                stack += [(parent, False) for parent in node.owner.inputs]
    return sorted_nodes


def find_descendants(sorted_nodes: Sequence[Node], sources: Iterable[Node]) -> set[Node]:
    """Return `sources` and the nodes that depend on their values, not merely on their shapes.

    `sorted_nodes` lists the nodes to consider, in topological order.
    """
    descendants = set(sources)
    for node in sorted_nodes:
        parents = node.owner.inputs if node.owner and get_operation_name(node) != "shape" else ()
        if any(parent in descendants for parent in parents):
            descendants.add(node)
    return descendants


def substitute_nodes(outputs: Sequence[Node], replacements: Mapping[Node, Node]) -> list[Node]:
    """Return copies of `outputs` in which each key of `replacements` is replaced by its value."""
    copies = dict(replacements)
    for node in list_ancestors(outputs, replacements):
        if node in copies or not node.owner:
            continue
        if any(parent in copies for parent in node.owner.inputs):
            parents = [copies.get(parent, parent) for parent in node.owner.inputs]
            clone = node.owner.clone_with_new_inputs(parents, strict=False)
            for old_output, new_output in zip(node.owner.outputs, clone.outputs, strict=True):
                copies.setdefault(old_output, new_output)
    return [copies.get(node, node) for node in outputs]


def get_operation_name(node: Node) -> str:
    """Return the name of the operation that produces `node`, such as `exp`; empty for an input."""
    if node.owner is None:
        return ""
    op = getattr(node.owner.op, "core_op", node.owner.op)
    is_elementwise = "Elemwise" in type(op).__name__
    return type(op.scalar_op if is_elementwise else op).__name__.lower()


def unwrap_node(node: Node) -> Node:
    """Return the expression under the identity operations that wrap a named variable."""
    while get_operation_name(node) in IDENTITY_OPERATIONS:
        node = node.owner.inputs[0]
    return node


def is_numeric(node: Node) -> bool:
    """Return whether `node` has a tensor type."""
    return hasattr(node.type, "ndim") and hasattr(node.type, "dtype")


def is_random_generator(node: Node) -> bool:
    """Return whether `node` is the state of a random number generator."""
    return isinstance(node.type, RandomType)


def get_constant_value(node: Node) -> Array | None:
    """Return the value of a numeric constant or of `pm.Data`, or None for any other node."""
    if isinstance(node, Constant) and is_numeric(node):
        return np.asarray(node.data)
    return np.asarray(node.get_value()) if is_numeric(node) and hasattr(node, "get_value") else None


def get_family_name(variable: Node) -> str:
    """Return the name of a random variable's distribution, in lower case without punctuation."""
    node = unwrap_node(variable)
    while get_operation_name(node) in ("transpose", "dimshuffle"):
        node = unwrap_node(node.owner.inputs[0])
    name = get_operation_name(node).removesuffix("rv").strip("_")
    return "customdist" if name.startswith(("custom", "densitydist")) else name
