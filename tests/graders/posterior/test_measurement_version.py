"""`measure` returns the recorded values, for as long as `MEASUREMENT_VERSION` is unchanged."""

import json
import shutil
from pathlib import Path

import pytest

from skillbench.cli.score import read_submission
from skillbench.graders.posterior.keys import MEASUREMENT_VERSION
from skillbench.graders.registry import create_grader
from skillbench.paths import SHIPPED_DIRECTORY
from skillbench.tasks.readers.directory import read_task_directory

TEST_DIRECTORY = Path(__file__).parent
EXPECTED_DIRECTORY = TEST_DIRECTORY / f"expected_measurements/v{MEASUREMENT_VERSION}"
GERMINATION_DIRECTORY = TEST_DIRECTORY / "germination"
# The task, the submission with committed draws, and a script to replace its model.py.
CASES = {
    "bambi": (GERMINATION_DIRECTORY, GERMINATION_DIRECTORY / "by_bambi", None),
    "numpyro": (GERMINATION_DIRECTORY, GERMINATION_DIRECTORY / "by_numpyro", None),
    "stale_draws": (GERMINATION_DIRECTORY, GERMINATION_DIRECTORY / "by_numpyro", "print(1)"),
    "replay": (
        SHIPPED_DIRECTORY / "data/tasks/T1_hierarchical",
        TEST_DIRECTORY / "submissions/T1_hierarchical__textbook_oldstack",
        None,
    ),
}


def remove_messages(measurement):
    """Return `measurement` without its wording, and with only the ends of each trace."""
    diagnostics = measurement["diagnostics"]
    trace_ends = [[len(chain), chain[0], chain[-1]] for chain in diagnostics["worst_trace"]]
    return measurement | {
        "diagnostics": diagnostics | {"worst_trace": trace_ends},
        "problem": bool(measurement["problem"]),
        "findings": [[finding["kind"], finding["check"]] for finding in measurement["findings"]],
        "unchecked": len(measurement["unchecked"]),
    }


def flatten_json(value, path=""):
    """Return the leaves of `value` by path, with floats rounded to six significant digits."""
    if isinstance(value, float):
        return {path: float(f"{value:.6g}")}
    if not (value and isinstance(value, dict | list)):
        return {path: value}
    children = value.items() if isinstance(value, dict) else enumerate(value)
    leaves = {}
    for key, child in children:
        leaves |= flatten_json(child, f"{path}/{key}")
    return leaves


@pytest.mark.parametrize("case", CASES)
def test_measure_returns_values_recorded_for_measurement_version(case, environment, tmp_path):
    task_directory, source_directory, code = CASES[case]
    task = read_task_directory(task_directory)
    inputs = task.list_inputs({})
    directory = shutil.copytree(source_directory, tmp_path / "submission")
    if code:
        (directory / "model.py").write_text(code)
    result = create_grader(task).measure(read_submission(directory, inputs), inputs, environment)
    actual = flatten_json(remove_messages(result.values))
    # The record format is versioned separately, and has its own migrations.
    del actual["/format_version"]
    actual_path = tmp_path / f"{case}.json"
    actual_path.write_text(json.dumps(actual, indent=1) + "\n")
    expected_path = EXPECTED_DIRECTORY / actual_path.name
    assert expected_path.exists(), f"Copy {actual_path} to {expected_path}."
    expected = {
        path: pytest.approx(value, rel=1e-4) if isinstance(value, float) else value
        for path, value in json.loads(expected_path.read_text()).items()
    }
    assert actual == expected, (
        f"measure returns other values than MEASUREMENT_VERSION={MEASUREMENT_VERSION} did. "
        "Increment it in graders/posterior/keys.py, so that stored measurements are repeated, "
        f"then replace {EXPECTED_DIRECTORY} as this test instructs."
    )
