"""Keys must not depend on comments, docstrings or messages, or an edit would discard paid work."""

import ast
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from skillbench.paths import PACKAGE_DIRECTORY, SHIPPED_DIRECTORY

GRADER_NAMES = ("posterior", "command", "expectations")
PACKAGE_SUBDIRECTORY = "workflow/lib/skillbench"
MARKER = "Reworded. "
VERSION_ASSIGNMENT = re.compile(r"^MEASUREMENT_VERSION = ", re.MULTILINE)


def list_message_nodes(node):
    """Return the children of `node` whose string literals are documentation or messages."""
    match node:
        case ast.Expr(value=ast.Constant(value=str()) as docstring):
            return [docstring]
        case ast.Raise(exc=ast.Call() as call):
            return [*call.args, *call.keywords]
        case ast.Call(func=ast.Name(id="print"), args=arguments):
            return arguments
        case ast.Assign(targets=[ast.Name(id="COMPONENT_LABELS" | "PROTOCOLS")], value=table):
            return table.values
    return []


def reword_module(path):
    """Prefix the docstrings and messages at `path` with `MARKER`, and replace its comments."""
    tree = ast.parse(path.read_text())
    for node in ast.walk(tree):
        for message in list_message_nodes(node):
            for literal in ast.walk(message):
                if isinstance(literal, ast.Constant) and isinstance(literal.value, str):
                    literal.value = MARKER + literal.value
    path.write_text(f"# A new comment.\n{ast.unparse(tree)}\n")


def compute_keys_in_subprocess(package_directory, study_directory):
    """Return the study's keys as the package at `package_directory` computes them."""
    result = subprocess.run(
        [sys.executable, Path(__file__).with_name("print_keys.py")],
        cwd=study_directory,
        env=os.environ | {"PYTHONPATH": str(package_directory.parent)},
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stderr
    output = json.loads(result.stdout)
    assert Path(output["package_file"]) == package_directory / "__init__.py"
    return output["keys"]


@pytest.fixture(scope="module")
def reworded_package(tmp_path_factory):
    """A copy of the package, beside the shipped files, in which every module is reworded."""
    root = tmp_path_factory.mktemp("reworded")
    package_directory = root / PACKAGE_SUBDIRECTORY
    ignore_bytecode = shutil.ignore_patterns("__pycache__")
    shutil.copytree(PACKAGE_DIRECTORY, package_directory, ignore=ignore_bytecode)
    for name in ("data", "envs"):
        (SHIPPED_DIRECTORY / name).copy_into(root)
    for path in (*package_directory.rglob("*.py"), root / "envs/warm_up.py"):
        reword_module(path)
    return package_directory


@pytest.fixture
def study_directory(mixed_study_directory):
    """The study with a task for each grader, using the shipped preambles, pins and data."""
    (mixed_study_directory / "data/preamble.md").unlink()
    (mixed_study_directory / "config.yaml").write_text(
        "tasks: [T2_ordinal, tasks/greeting, skill]\n"
        "conditions: {plain: {}, shipped: {skill: true}, placebo: {placebo: true},\n"
        "  native: {skill: skill, delivery: native}}\n"
    )
    return mixed_study_directory


def test_reword_module_changes_only_documentation_and_messages(tmp_path):
    template = (
        "'{0}Module.'\nPROTOCOLS = {{2: '{0}launch'}}\nCOMPONENT_LABELS = {{'pins': '{0}Pins'}}\n"
        "def check(name='default'):\n    '{0}Function.'\n    print('{0}Checking.')\n"
        "    raise ValueError(f'{0}Invalid: {{name}}')\n"
    )
    path = tmp_path / "module.py"
    path.write_text(template.format(""))
    reword_module(path)
    assert path.read_text().startswith("# A new comment.\n")
    assert ast.dump(ast.parse(path.read_text())) == ast.dump(ast.parse(template.format(MARKER)))


def test_rewording_every_module_changes_no_key(reworded_package, study_directory):
    keys_source = (reworded_package / "study/keys.py").read_text()
    for table_name in ("COMPONENT_LABELS", "PROTOCOLS"):
        assert re.search(rf"^{table_name} = .*{MARKER}", keys_source, re.MULTILINE)
    expected_keys = compute_keys_in_subprocess(PACKAGE_DIRECTORY, study_directory)
    assert {"reference", *(f"{name}.compute_key" for name in GRADER_NAMES)} <= expected_keys.keys()
    assert len(expected_keys["definitions"]) == 12
    assert compute_keys_in_subprocess(reworded_package, study_directory) == expected_keys


@pytest.mark.parametrize(
    "grader_name",
    [
        "command",
        pytest.param("posterior", marks=[pytest.mark.slow, pytest.mark.ci]),
        pytest.param("expectations", marks=[pytest.mark.slow, pytest.mark.ci]),
    ],
)
def test_measurement_version_changes_only_its_graders_keys(
    reworded_package, study_directory, grader_name
):
    graders_directory = reworded_package / "graders"
    [path] = [
        path
        for path in graders_directory.rglob("*.py")
        if path.relative_to(graders_directory).as_posix().startswith(grader_name)
        and VERSION_ASSIGNMENT.search(path.read_text())
    ]
    original_keys = compute_keys_in_subprocess(reworded_package, study_directory)
    source = path.read_text()
    path.write_text(VERSION_ASSIGNMENT.sub(r"\g<0>1 + ", source))
    try:
        new_keys = compute_keys_in_subprocess(reworded_package, study_directory)
    finally:
        path.write_text(source)
    changed_labels = {label for label in original_keys if new_keys[label] != original_keys[label]}
    assert changed_labels == {f"{grader_name}.compute_key", f"{grader_name}.compute_grader_key"}
