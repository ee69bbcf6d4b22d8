"""Index a script's syntax tree: its reachable calls in execution order, with aliases resolved."""

import ast
import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

MAX_SCRIPT_BYTES = 1_000_000
MAX_TREE_DEPTH = 150
MAX_VISITED_FUNCTION_COUNT = 200
MAX_ALIAS_DEPTH = 5
SAMPLER_FUNCTIONS = ("sample", "sample_smc", "fit", "sample_numpyro_nuts", "sample_blackjax_nuts")
OTHER_INFERENCE_LIBRARIES = ("bambi", "numpyro", "blackjax", "pyro", "emcee", "cmdstanpy", "stan")
UNORDERED_FUNCTIONS = ("set", "unique", "group_by", "value_counts")
# Keywords whose value contains further keywords. None stands for `**kwargs`.
NESTING_KEYWORDS = (None, "nuts", "nuts_sampler_kwargs", "step")
FUNCTION_NODES = (ast.FunctionDef, ast.AsyncFunctionDef)
LOOP_NODES = (ast.For, ast.While, ast.ListComp, ast.DictComp, ast.SetComp, ast.GeneratorExp)


def parse_code(code: str) -> ast.Module | None:
    """Parse `code`. Return None if it is invalid Python or exceeds the size or depth limit."""
    if len(code) > MAX_SCRIPT_BYTES:
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(code.removeprefix("\ufeff"))
    except SyntaxError, ValueError, RecursionError, MemoryError:
        return None
    level: list[ast.AST] = [tree]
    for _ in range(MAX_TREE_DEPTH):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    return None if level else tree


@dataclass(frozen=True)
class CallSite:
    """One reachable call expression of a script."""

    node: ast.Call
    qualified_name: str
    """Such as `pymc.Normal`. For a method of an unknown object, `.to_netcdf`."""
    is_repeated: bool
    """Whether it is in a loop, or in a function that is used in a loop or more than once."""

    @property
    def name(self) -> str:
        """The last component of `qualified_name`."""
        return self.qualified_name.rpartition(".")[2]

    @property
    def library(self) -> str:
        """The first component of `qualified_name`."""
        return self.qualified_name.partition(".")[0]

    @property
    def is_sampler(self) -> bool:
        """Whether it calls a sampling function of PyMC or nutpie."""
        return self.library in ("pymc", "nutpie") and self.name in SAMPLER_FUNCTIONS


class ScriptIndex:
    """The imports, functions, assignments and reachable calls of a syntax tree."""

    def __init__(self, tree: ast.Module) -> None:
        self.tree = tree
        self.imports: dict[str, str] = {}
        """The qualified name that each imported name is bound to."""
        self.star_imports: list[str] = []
        self.functions: dict[str, list[ast.AST]] = defaultdict(list)
        self.assignments: dict[str, list[ast.expr]] = defaultdict(list)
        """Every expression that is assigned to each name, in any scope."""
        self._reference_counts: dict[str, int] = defaultdict(int)
        for node in ast.walk(tree):
            self._index_node(node)
        self.reachable_nodes = list(
            self._iter_reachable_nodes(tree, is_repeated=False, visited_functions=set())
        )
        self.calls = [
            CallSite(node, self.resolve_qualified_name(node.func), is_repeated)
            for node, is_repeated in self.reachable_nodes
            if isinstance(node, ast.Call)
        ]

    def _index_node(self, node: ast.AST) -> None:
        """Record `node` if it is an import, a definition, an assignment or a use of a name."""
        match node:
            case ast.Import(aliases):
                for alias in aliases:
                    package = alias.name.partition(".")[0]
                    self.imports[alias.asname or package] = alias.name if alias.asname else package
            case ast.ImportFrom(module, aliases):
                for alias in aliases:
                    if alias.name == "*":
                        self.star_imports.append(module or "")
                    self.imports[alias.asname or alias.name] = f"{module}.{alias.name}"
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name):
                self.functions[name].append(node)
            case ast.ClassDef(name, body=body):
                # Python calls special methods implicitly, so using the class makes them reachable.
                self.functions[name] += [
                    member
                    for member in body
                    if isinstance(member, FUNCTION_NODES) and member.name.startswith("__")
                ]
            case ast.Assign(targets, value):
                for target in targets:
                    self._record_assignment(target, value)
            case ast.AnnAssign(target, value=ast.expr() as value) | ast.AugAssign(
                target, value=value
            ):
                self._record_assignment(target, value)
            case ast.For(target, iterable) | ast.comprehension(target, iterable):
                self._record_assignment(target, iterable)
            case ast.Name(name, ast.Load()) | ast.Attribute(attr=name):
                self._reference_counts[name] += 1

    def _record_assignment(self, target: ast.expr, value: ast.expr) -> None:
        """Add `value` to `assignments` for each name in `target`, unpacking tuples."""
        if isinstance(target, ast.Name):
            self.assignments[target.id].append(value)
        elif isinstance(target, ast.Tuple):
            values = value.elts if isinstance(value, ast.Tuple) else [value] * len(target.elts)
            for element, element_value in zip(target.elts, values, strict=False):
                self._record_assignment(element, element_value)

    def _iter_reachable_nodes(
        self, node: ast.AST, *, is_repeated: bool, visited_functions: set[ast.AST]
    ) -> Iterator[tuple[ast.AST, bool]]:
        """Yield `node` and its descendants in execution order, each with whether it can repeat.

        `is_repeated` is whether the enclosing code can run repeatedly. A function's body follows
        its first use, which adds it to `visited_functions`. A branch disabled by a constant is
        skipped.
        """
        children = list(ast.iter_child_nodes(node))
        if isinstance(node, ast.If | ast.While) and isinstance(node.test, ast.Constant):
            children = list(node.body if node.test.value else node.orelse)
        is_repeated = is_repeated or isinstance(node, (*LOOP_NODES, ast.Lambda))
        for child in children:
            if not isinstance(child, FUNCTION_NODES):
                yield from self._iter_reachable_nodes(
                    child, is_repeated=is_repeated, visited_functions=visited_functions
                )
        yield node, is_repeated
        name = node.id if isinstance(node, ast.Name) else ""
        if isinstance(node, ast.Attribute) and self.resolve_qualified_name(node).startswith("."):
            name = node.attr
        for function in self.functions.get(name, ()):
            if (
                function not in visited_functions
                and len(visited_functions) < MAX_VISITED_FUNCTION_COUNT
            ):
                visited_functions.add(function)
                yield from self._iter_reachable_nodes(
                    function,
                    is_repeated=is_repeated or self._reference_counts[name] > 1,
                    visited_functions=visited_functions,
                )

    def resolve_qualified_name(self, node: ast.expr, depth: int = 0) -> str:
        """Return the dotted name that `node` refers to, following imports and assignments.

        An unknown object or a function of the script resolves to an empty string, so its
        attribute `x` resolves to `.x`. `depth` counts the assignments followed so far.
        """
        if isinstance(node, ast.Attribute):
            return f"{self.resolve_qualified_name(node.value, depth)}.{node.attr}"
        if not isinstance(node, ast.Name) or node.id in self.functions:
            return ""
        if node.id in self.imports:
            return self.imports[node.id]
        if node.id in self.assignments:
            if depth >= MAX_ALIAS_DEPTH:
                return ""
            return self.resolve_qualified_name(self.assignments[node.id][-1], depth + 1)
        return f"{self.star_imports[-1] if self.star_imports else 'builtins'}.{node.id}"

    def iter_dependencies(self, node: ast.AST) -> Iterator[ast.AST]:
        """Yield `node`, its descendants and, transitively, the definitions of the names in them."""
        visited = set()
        stack = [node]
        while stack:
            if (node := stack.pop()) not in visited:
                visited.add(node)
                yield node
                stack += self.get_direct_dependencies(node)

    def get_direct_dependencies(self, node: ast.AST) -> list[ast.AST]:
        """Return the assigned values and functions of a name, or the children of another node."""
        if isinstance(node, ast.Name):
            return [*self.assignments.get(node.id, ()), *self.functions.get(node.id, ())]
        return list(ast.iter_child_nodes(node))

    def collect_keywords(self, call: ast.Call) -> dict[str, ast.expr]:
        """Return the keyword arguments of `call`, including those nested in `NESTING_KEYWORDS`.

        An argument whose value is the constant None is omitted.
        """
        keywords: dict[str, ast.expr] = {}
        for keyword in call.keywords:
            if keyword.arg in NESTING_KEYWORDS:
                for node in self.iter_dependencies(keyword.value):
                    if isinstance(node, ast.Dict):
                        for key, value in zip(node.keys, node.values, strict=True):
                            if isinstance(key, ast.Constant):
                                keywords[str(key.value)] = value
                    elif isinstance(node, ast.keyword) and node.arg:
                        keywords[node.arg] = node.value
            if keyword.arg:
                keywords[keyword.arg] = keyword.value
        return {
            name: value
            for name, value in keywords.items()
            if self.resolve_constant(value, default=0) is not None
        }

    def resolve_constant(self, node: ast.expr, default: object = None) -> object:
        """Return the value of a literal, or of a name last assigned one, or else `default`."""
        if isinstance(node, ast.Name) and node.id in self.assignments:
            node = self.assignments[node.id][-1]
        return node.value if isinstance(node, ast.Constant) else default

    def imports_library(self, library: str) -> bool:
        """Return whether the script imports the top-level package `library`, or part of it."""
        return any(name.partition(".")[0] == library for name in self.imports.values())

    @cached_property
    def sampler_calls(self) -> list[CallSite]:
        """The reachable calls of PyMC's and nutpie's sampling functions."""
        return [call for call in self.calls if call.is_sampler]

    @property
    def samples_once(self) -> bool:
        """Whether there is exactly one sampler call, and it is not repeated."""
        return len(self.sampler_calls) == 1 and not self.sampler_calls[0].is_repeated

    @property
    def has_nondeterministic_order(self) -> bool:
        """Whether the script uses a set or a grouping whose order can vary between runs."""
        has_set = any(isinstance(node, ast.Set | ast.SetComp) for node, _ in self.reachable_nodes)
        return has_set or any(
            call.name in UNORDERED_FUNCTIONS and call.library != "numpy" for call in self.calls
        )

    @property
    def uses_other_inference_library(self) -> bool:
        """Whether the script imports any of `OTHER_INFERENCE_LIBRARIES`."""
        return any(map(self.imports_library, OTHER_INFERENCE_LIBRARIES))

    @property
    def uses_hamiltonian_sampler(self) -> bool:
        """Whether the script calls a sampler that records divergences by default."""
        uses_default_step = any(
            call.name not in ("sample_smc", "fit")
            and "step" not in self.collect_keywords(call.node)
            for call in self.sampler_calls
        )
        calls_nuts = any(call.name == "NUTS" for call in self.calls)
        return uses_default_step or self.imports_library("bambi") or calls_nuts
