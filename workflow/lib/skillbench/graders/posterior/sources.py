"""Read a submission's Python files and inline its modules, so that file layout changes no score."""

import ast
from collections.abc import Mapping
from pathlib import Path

from skillbench.graders.base import Submission
from skillbench.graders.posterior.script import MAX_SCRIPT_BYTES, parse_code

SCRIPT_FILE = "model.py"
RESULTS_FILE = "results.nc"
MAX_MODULE_COUNT = 50
MAIN_GUARD = "if __name__ == '__main__':"
UNPARSABLE_CODE = "("


def read_sources(submission: Submission) -> dict[str, str]:
    """Return the code of up to `MAX_MODULE_COUNT` Python files of `submission`, by relative path.

    `model.py` comes first, then the least deeply nested files.
    """
    names = [name for name in submission.files if name.endswith(".py")]
    names.sort(key=lambda name: (name != SCRIPT_FILE, name.count("/")))
    return {name: _read_source(submission.directory / name) for name in names[:MAX_MODULE_COUNT]}


def _read_source(path: Path) -> str:
    """Return the text at `path`, or `UNPARSABLE_CODE` if it exceeds `MAX_SCRIPT_BYTES`."""
    with path.open("rb") as file:
        content = file.read(MAX_SCRIPT_BYTES + 1)
    return content.decode(errors="replace") if len(content) <= MAX_SCRIPT_BYTES else UNPARSABLE_CODE


def parse_with_local_modules(sources: Mapping[str, str]) -> ast.Module | None:
    """Parse `model.py`, inlining the modules that it imports from `sources`, code by path.

    Return None if `model.py` is missing or does not parse.
    """
    if len(sources) == 1:
        return parse_code(sources.get(SCRIPT_FILE, UNPARSABLE_CODE))
    return _ModuleInliner(sources, SCRIPT_FILE, {SCRIPT_FILE}).build_tree()


class _ModuleInliner(ast.NodeTransformer):
    """Replaces the first import of each local module with that module's statements."""

    def __init__(self, sources: Mapping[str, str], file_name: str, inlined_files: set[str]) -> None:
        self.sources = sources
        self.file_name = file_name
        self.inlined_files = inlined_files
        self.module_names: set[str] = set()
        """The names that this file binds to local modules."""
        self.original_names: dict[str, str] = {}
        """The original name of each object that is imported with `as` from a local module."""

    def build_tree(self) -> ast.Module | None:
        """Parse this file and inline its local imports. Return None if it does not parse."""
        tree = parse_code(self.sources.get(self.file_name, UNPARSABLE_CODE))
        if tree is None:
            return None
        if self.file_name != SCRIPT_FILE:
            tree.body = [node for node in tree.body if not ast.unparse(node).startswith(MAIN_GUARD)]
        self.visit(tree)
        return tree

    def _find_module_file(self, module: str) -> str | None:
        """Return the source file that defines `module`, or None if it is not local.

        It may be in this file's directory, in the root, or in a top-level directory, which the
        script can add to `sys.path`.
        """
        stem = module.strip(".").replace(".", "/")
        directory = self.file_name.rpartition("/")[0]
        for candidate in (f"{directory}/{stem}.py", f"{stem}.py", f"{stem}/__init__.py"):
            for name in self.sources:
                if name != self.file_name and candidate in (name, name.partition("/")[2]):
                    return name
        return None

    def _inline_file(self, file_name: str) -> list[ast.stmt]:
        """Return the statements of `file_name`, and add it to `inlined_files`.

        Return an empty list if it is unparsable or already inlined.
        """
        if file_name in self.inlined_files:
            return []
        self.inlined_files.add(file_name)
        tree = _ModuleInliner(self.sources, file_name, self.inlined_files).build_tree()
        return tree.body if tree else []

    def visit_Import(self, node: ast.Import) -> list[ast.stmt]:
        """Replace each local module in an `import` statement with its statements."""
        body: list[ast.stmt] = []
        for alias in node.names:
            if file_name := self._find_module_file(alias.name):
                self.module_names.add(alias.asname or alias.name)
                body += self._inline_file(file_name)
            else:
                body.append(ast.copy_location(ast.Import([alias]), node))
        return body or [ast.copy_location(ast.Pass(), node)]

    def visit_ImportFrom(self, node: ast.ImportFrom) -> list[ast.stmt]:
        """Replace a `from` import of a local module, or of its submodules, with their code."""
        module = node.module or ""
        module_file = self._find_module_file(module)
        submodule_files = {
            alias: self._find_module_file(f"{module}.{alias.name}") for alias in node.names
        }
        if not module_file and not any(submodule_files.values()):
            return [node]
        body = self._inline_file(module_file) if module_file else []
        for alias, file_name in submodule_files.items():
            if file_name:
                self.module_names.add(alias.asname or alias.name)
                body += self._inline_file(file_name)
            elif alias.asname:
                self.original_names[alias.asname] = alias.name
        return body or [ast.copy_location(ast.Pass(), node)]

    def visit_Name(self, node: ast.Name) -> ast.Name:
        """Replace an import alias with the name that the inlined module defines."""
        node.id = self.original_names.get(node.id, node.id)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        """Replace `module.name` with `name` if the module was inlined."""
        if self.module_names and ast.unparse(node.value) in self.module_names:
            return ast.copy_location(ast.Name(node.attr, node.ctx), node)
        return self.generic_visit(node)
