"""Remove the comments, prose and author-chosen names from a script before the judge reads it."""

import ast
import re
from collections import Counter
from collections.abc import Iterator, Mapping

from skillbench.graders.posterior.rendering import render_code
from skillbench.graders.posterior.script import ScriptIndex, parse_code
from skillbench.graders.posterior.sources import parse_with_local_modules
from skillbench.tasks.task import Task

CONVENTIONAL_ALIASES = {
    "pymc": "pm",
    "numpy": "np",
    "arviz": "az",
    "polars": "pl",
    "pandas": "pd",
    "xarray": "xr",
    "pytensor.tensor": "pt",
    "matplotlib.pyplot": "plt",
    "pymc.dims": "pmd",
}
# A column name, a file name or an option. Any other string could be a prompt injection, and is
# redacted unless the code needs it.
TOKEN_PATTERN = re.compile(r"[\w./%<>=+|-]{0,30}|[\w./-]{1,100}\.(csv|tsv|nc|parquet|json)")
# The subscripts of an einsum, a model formula, or a date format.
NOTATION_PATTERN = re.compile(
    r"[a-zA-Z., ]{1,40}->[a-zA-Z. ]{0,9}|[^~\n]{1,40}~[^~\n]{1,200}|(%\w\W{0,2})+"
)
MAX_KEY_LENGTH = 60
# Methods whose string arguments select data.
LOOKUP_METHODS = (
    *("col", "select", "get_column", "exclude", "drop", "sort", "sort_values", "rename", "get"),
    *("groupby", "group_by", "query", "isin", "is_in", "replace", "map", "sel", "einsum"),
)
# Keyword arguments whose strings can name model variables.
VARIABLE_NAME_KEYWORDS = ("var_names", "initvals", "initial_points", "dims", "coords")
# Groups and functions whose values are indexed by the names of model variables.
DRAW_ACCESSORS = ("posterior", "posterior_predictive", "log_likelihood", "extract", "summary")


def strip_comments(code: str) -> str | None:
    """Return `code` without comments and docstrings, or None if it does not parse."""
    tree = parse_code(code)
    return render_code(_DocstringRemover().visit(tree)) if tree else None


def anonymize_code(sources: Mapping[str, str], task: Task) -> str | None:
    """Return `model.py` and its local modules as one script with generated names and no prose.

    `sources` maps relative paths to code. Scripts that differ only in names, comments or prose give
    the same text, and so share one stored judge reply. Return None if `model.py` is missing or does
    not parse.
    """
    tree = parse_with_local_modules(sources)
    if tree is None:
        return None
    _Anonymizer(ScriptIndex(_DocstringRemover().visit(tree)), task).rewrite_tree()
    return render_code(tree)


class _DocstringRemover(ast.NodeTransformer):
    """Removes docstrings and every other statement that is only a constant."""

    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        """Remove the expression statement `node` if it is a constant."""
        return None if isinstance(node.value, ast.Constant) else node

    def generic_visit(self, node: ast.AST) -> ast.AST:
        """Visit the children of `node`, and insert `pass` if its body becomes empty."""
        super().generic_visit(node)
        if getattr(node, "body", None) == [] and not isinstance(node, ast.Module):
            node.body = [ast.Pass()]  # type: ignore[attr-defined]
        return node


def _iter_preorder(node: ast.AST) -> Iterator[ast.AST]:
    """Yield `node` and its descendants, depth first."""
    yield node
    for child in ast.iter_child_nodes(node):
        yield from _iter_preorder(child)


def _flatten_container(node: ast.AST) -> list[ast.AST]:
    """Return the leaves of nested list and tuple literals. A dictionary contributes its keys."""
    if isinstance(node, ast.List | ast.Tuple):
        return [leaf for element in node.elts for leaf in _flatten_container(element)]
    return [key for key in node.keys if key] if isinstance(node, ast.Dict) else [node]


class _Anonymizer:
    """Renames the identifiers and model variables of a script, and redacts its prose strings."""

    def __init__(self, script: ScriptIndex, task: Task) -> None:
        self.script = script
        self.task = task
        self.nodes = list(_iter_preorder(script.tree))

    def rewrite_tree(self) -> None:
        """Anonymize the script's syntax tree in place."""
        lookup_keys = self._find_lookup_keys()
        new_names = self._generate_identifiers()
        self._rename_model_variables()
        local_call_keywords = [
            keyword
            for node in self.nodes
            if isinstance(node, ast.Call) and getattr(node.func, "id", "") in self.script.functions
            for keyword in node.keywords
        ]
        for node in self.nodes:
            match node:
                case ast.Constant(bytes()):
                    node.value = "..."
                case ast.Constant(str(text)):
                    if not self._should_keep_string(text, is_lookup_key=node in lookup_keys):
                        node.value = "..."
                case ast.alias(name, asname) if name != "*":
                    # `import a.b` binds `a`, and keeps its name.
                    new_name = new_names.get(asname or name, name)
                    node.asname = None if new_name == name else new_name
                case ast.Global(names) | ast.Nonlocal(names):
                    node.names = [new_names.get(name, name) for name in names]
                case ast.Attribute(attr=name) if name in self.script.functions:
                    is_method = self.script.resolve_qualified_name(node).startswith(".")
                    node.attr = new_names.get(name, name) if is_method else name
                case ast.keyword() if node not in local_call_keywords:
                    pass
                case _:
                    for field in ("id", "arg", "name"):
                        if isinstance(old_name := getattr(node, field, None), str):
                            setattr(node, field, new_names.get(old_name, old_name))

    def _get_pymc_class_name(self, node: ast.AST | None) -> str | None:
        """Return the lower-case name of the PyMC class that `node` instantiates, or None."""
        if isinstance(node, ast.Call):
            components = self.script.resolve_qualified_name(node.func).split(".")
            if components[0] == "pymc" and components[-1][:1].isupper():
                return components[-1].lower()
        return None

    def _generate_identifiers(self) -> dict[str, str]:
        """Map each identifier that the script binds to a new one, such as `pm` or `normal_1`."""
        new_names = {
            alias: CONVENTIONAL_ALIASES.get(qualified_name, qualified_name.rpartition(".")[2])
            for alias, qualified_name in self.script.imports.items()
        }
        prefix_counts: Counter[str] = Counter()
        for node in self.nodes:
            match node:
                case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
                    prefix = "function"
                case ast.Name(name, ast.Store()):
                    first_value = next(iter(self.script.assignments.get(name, ())), None)
                    prefix = self._get_pymc_class_name(first_value) or "v"
                case ast.arg(name) | ast.ExceptHandler(name=str(name)):
                    prefix = "v"
                case _:
                    continue
            if name not in new_names and not name.startswith("__"):
                prefix_counts[prefix] += 1
                new_names[name] = f"{prefix}_{prefix_counts[prefix]}"
        return new_names

    def _rename_model_variables(self) -> None:
        """Rename PyMC variables where they are created and looked up.

        The task's answers keep their names, and so does a data column named like a variable.
        """
        class_counts: Counter[str] = Counter()
        new_names: dict[str, str] = {}
        occurrences: list[ast.AST] = []
        for node in self.nodes:
            match node:
                case ast.Call(args=[ast.Constant(str(name)) as name_node, *_]) if (
                    class_name := self._get_pymc_class_name(node)
                ):
                    if name not in new_names and name not in self.task.answers:
                        class_counts[class_name] += 1
                        new_names[name] = f"{class_name}{class_counts[class_name]}"
                    occurrences.append(name_node)
                case ast.Call(ast.Attribute(value, method), arguments) if (
                    method == "set_data" or self._depends_on_draws(value)
                ):
                    for argument in arguments:
                        occurrences += self._resolve_literals(argument)
                case ast.keyword(key, value) if key in VARIABLE_NAME_KEYWORDS:
                    occurrences += self._resolve_literals(value)
                case ast.Subscript(value, index) if self._depends_on_draws(value):
                    occurrences += self._resolve_literals(index)
                case ast.Attribute(value) if self._depends_on_draws(value):
                    occurrences.append(node)
        for occurrence in dict.fromkeys(occurrences):
            if isinstance(occurrence, ast.Constant) and isinstance(occurrence.value, str):
                occurrence.value = new_names.get(occurrence.value, occurrence.value)
            elif isinstance(occurrence, ast.Attribute):
                occurrence.attr = new_names.get(occurrence.attr, occurrence.attr)

    def _resolve_literals(self, node: ast.AST) -> list[ast.AST]:
        """Return the leaves of `node`, or of the values assigned to it if it is a name."""
        if not isinstance(node, ast.Name):
            return _flatten_container(node)
        return [
            leaf
            for value in self.script.assignments.get(node.id, ())
            if not isinstance(value, ast.Name)
            for leaf in _flatten_container(value)
        ]

    def _depends_on_draws(self, node: ast.AST) -> bool:
        """Return whether `node` is computed from one of `DRAW_ACCESSORS`."""
        return any(
            getattr(dependency, "attr", None) in DRAW_ACCESSORS
            or (isinstance(dependency, ast.Constant) and dependency.value in DRAW_ACCESSORS)
            for dependency in self.script.iter_dependencies(node)
        )

    def _find_lookup_keys(self) -> set[ast.AST]:
        """Return the literals that select data, either directly or through a variable."""
        operands: list[ast.AST] = []
        for node in self.nodes:
            match node:
                case ast.Subscript(slice=index):
                    operands.append(index)
                case ast.Compare(left, _, comparators):
                    operands += [left, *comparators]
                case ast.Call(ast.Attribute(attr=method), arguments, keywords) if (
                    method in LOOKUP_METHODS
                ):
                    operands += [*arguments, *(keyword.value for keyword in keywords)]
        return {literal for operand in operands for literal in self._resolve_literals(operand)}

    def _should_keep_string(self, text: str, *, is_lookup_key: bool) -> bool:
        """Return whether the string literal `text` is exempt from redaction.

        It is if it matches `TOKEN_PATTERN` or `NOTATION_PATTERN`, or if it has at most
        `MAX_KEY_LENGTH` characters and either selects data (`is_lookup_key`) or occurs in the
        prompt.
        """
        if TOKEN_PATTERN.fullmatch(text) or NOTATION_PATTERN.fullmatch(text):
            return True
        return (is_lookup_key or text in self.task.prompt) and len(text) <= MAX_KEY_LENGTH
