"""Derive a model outline from the syntax tree, for use when the replay recovered none."""

import ast
from collections.abc import Mapping, Sequence

from skillbench.graders.posterior.records import ModelOutline, ModelVariable, VariableRole
from skillbench.graders.posterior.script import CallSite, ScriptIndex

NON_VARIABLE_CLASSES = ("Model", "Data", "ConstantData", "MutableData", "Minibatch")
STEP_METHOD_CLASSES = ("NUTS", "Metropolis", "Slice")
DISCRETE_FAMILIES = (
    "bernoulli", "binomial", "categorical", "discreteuniform", "poisson", "geometric",
)  # fmt: skip
# The family and operations that PyMC builds for each of these distributions, so that the static
# outline and the recovered outline use the same terms.
CANONICAL_FAMILIES = {
    "orderedlogistic": ("categorical", ("sigmoid",)),
    "orderedprobit": ("categorical", ("erf",)),
    "orderedmultinomial": ("multinomial", ("sigmoid",)),
    "normalmixture": ("mixture", ()),
    "zeroinflatedpoisson": ("mixture", ()),
    "zeroinflatednegativebinomial": ("mixture", ()),
    "densitydist": ("customdist", ()),
    "gaussianrandomwalk": ("randomwalk", ()),
    "ar": ("autoregressive", ()),
}
CANONICAL_OPERATIONS = {
    "Mult": "mul",
    "Div": "div",
    "Add": "add",
    "MatMult": "dot",
    "Pow": "pow",
    "invlogit": "sigmoid",
    "expit": "sigmoid",
    "invprobit": "erf",
    "erfc": "erf",
}
SHAPE_KEYWORDS = ("dims", "shape", "size")
# An integer literal can be too large to convert to a float.
MAX_PRIOR_CONSTANT = 1e300


def build_static_outline(script: ScriptIndex) -> ModelOutline:
    """Build the outline of the model in `script` without running it."""
    variable_calls = {call.node: call for call in script.calls if _creates_variable(call)}
    variable_names = {
        node: str(script.resolve_constant(node.args[0], f"line {node.lineno}:{node.col_offset}"))
        for node in variable_calls
    }
    sampler_options: dict[str, float | None] = {}
    for call in script.calls:
        if call.is_sampler or call.name == "compile_pymc_model":
            for name, node in script.collect_keywords(call.node).items():
                value = script.resolve_constant(node)
                sampler_options[name] = value if isinstance(value, float) else None
    return ModelOutline(
        variables=tuple(
            _describe_variable(script, call, variable_names) for call in variable_calls.values()
        ),
        dimensions=tuple(_list_dimensions(script)),
        sampler_options=sampler_options,
    )


def _creates_variable(call: CallSite) -> bool:
    """Return whether `call` creates a PyMC random variable, deterministic or potential."""
    has_name = bool(call.node.args) and not isinstance(call.node.args[0], ast.List)
    is_from_pymc = call.library in ("pymc", "pymc_extras") and ".gp." not in call.qualified_name
    is_step_or_transform = call.name in STEP_METHOD_CLASSES or ".transforms." in call.qualified_name
    is_variable_class = call.name[:1].isupper() and call.name not in NON_VARIABLE_CLASSES
    return is_from_pymc and has_name and is_variable_class and not is_step_or_transform


def _list_dimensions(script: ScriptIndex) -> list[str]:
    """List the dimension names that `script` declares.

    Each coordinate mapping also adds an empty string, so that one with unknown keys still counts.
    """
    dimensions = []
    for call in script.calls:
        mappings: list[ast.expr] = []
        if call.name == "Model" and (coords := script.collect_keywords(call.node).get("coords")):
            mappings = [coords]
        elif call.name == "add_coords":
            mappings = call.node.args
        elif call.name == "add_coord" and call.node.args:
            dimensions.append(str(script.resolve_constant(call.node.args[0], "")))
        for mapping in mappings:
            dimensions.append("")
            for node in script.iter_dependencies(mapping):
                if isinstance(node, ast.Dict):
                    dimensions += [
                        str(script.resolve_constant(key, "")) for key in node.keys if key
                    ]
    return dimensions


def _describe_variable(
    script: ScriptIndex, call: CallSite, variable_names: Mapping[ast.Call, str]
) -> ModelVariable:
    """Return the outline record of the variable that `call` creates.

    `variable_names` maps every call that creates a variable to that variable's name.
    """
    keywords = script.collect_keywords(call.node)
    role: VariableRole = "free"
    if call.name == "Deterministic":
        role = "derived"
    elif call.name == "Potential":
        role = "potential"
    elif "observed" in keywords:
        role = "observed"
    family, implied_operations = CANONICAL_FAMILIES.get(call.name.lower(), (call.name.lower(), ()))
    parameters = [
        *call.node.args[1:],
        *(value for key, value in keywords.items() if key not in (*SHAPE_KEYWORDS, "observed")),
    ]
    parents, operations, components = _trace_parameters(script, call, parameters, variable_names)
    if call.name == "NormalMixture":
        components.add("normal")
    constants = map(script.resolve_constant, parameters)
    numbers = [constant for constant in constants if isinstance(constant, int | float)]
    has_shape = any(key in keywords for key in SHAPE_KEYWORDS)
    return ModelVariable(
        name=variable_names[call.node],
        role=role,
        family=family if role in ("free", "observed") else "",
        components=tuple(sorted({family, *components})),
        parents=tuple(parents),
        operations=tuple(sorted({*implied_operations, *operations})),
        is_vector=has_shape or family == "dirichlet" or call.is_repeated,
        is_discrete=family in DISCRETE_FAMILIES,
        is_ordered="transform" in keywords and _is_ordered_transform(script, keywords["transform"]),
        max_prior_constant=min(max(numbers, default=0), MAX_PRIOR_CONSTANT),
        has_named_dimensions="dims" in keywords,
    )


def _trace_parameters(
    script: ScriptIndex,
    call: CallSite,
    parameters: Sequence[ast.expr],
    variable_names: Mapping[ast.Call, str],
) -> tuple[list[str], set[str], set[str]]:
    """Trace the `parameters` of `call` back to the nearest random variables.

    Return their names, the operations in between, and the families used through `.dist()`.
    `variable_names` maps every call that creates a variable to that variable's name.
    """
    parents = []
    operations = set()
    components = set()
    visited: set[ast.AST] = {call.node}
    stack: list[ast.AST] = [*parameters]
    while stack:
        if (node := stack.pop()) in visited:
            continue
        visited.add(node)
        if isinstance(node, ast.Call):
            *_, owner, name = ["", *script.resolve_qualified_name(node.func).split(".")]
            if node in variable_names and name != "Deterministic":
                parents.append(variable_names[node])
                continue
            if name == "dist":
                components.add(owner.lower())
            operations.add(CANONICAL_OPERATIONS.get(name, name))
        elif isinstance(node, ast.operator):
            operations.add(CANONICAL_OPERATIONS.get(type(node).__name__, ""))
        stack += script.get_direct_dependencies(node)
    return parents, operations, components


def _is_ordered_transform(script: ScriptIndex, transform: ast.expr) -> bool:
    """Return whether `transform` depends on an object whose qualified name contains "ordered"."""
    return any(
        "ordered" in script.resolve_qualified_name(node).lower()
        for node in script.iter_dependencies(transform)
        if isinstance(node, ast.Name | ast.Attribute)
    )
