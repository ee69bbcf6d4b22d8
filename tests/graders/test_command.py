"""The command grader's conventions for rewards and checks, and its stored measurements."""

from dataclasses import replace

import pytest

from skillbench.errors import UserError
from skillbench.graders.command.grader import MEASUREMENT_VERSION
from skillbench.graders.registry import create_grader

REWARD_TXT = "/logs/verifier/reward.txt"
REWARD_JSON = "/logs/verifier/reward.json"

# The values that `measure` returns at this version, for work with the file `answer.txt`.
RECORDED_MEASUREMENT_VERSION = 2
# By case: the end of test.sh, then the reward, the checks as (name, passed, evidence), the output.
RECORDED_MEASUREMENTS = {
    "pass": ("cat answer.txt data/in.txt", 1.0, [], "427"),
    "fail": ("echo wrong >&2; exit 3", 0.0, [], "wrong\n"),
    "text reward": (f"printf ' .25\\r\\n' > {REWARD_TXT}", 0.25, [], ""),
    "json overrides text": (
        f"""echo 1 > {REWARD_TXT}; echo '{{"reward": 0.5, "a": 1, "n": 40}}' > {REWARD_JSON}""",
        0.5,
        [("a", True, "1")],
        "",
    ),
    "mean of named rewards": (
        f"""echo '{{"a": true, "b": 0.5}}' > {REWARD_JSON}""",
        0.75,
        [("a", True, "1"), ("b", False, "0.5")],
        "",
    ),
    "tap lines": (
        "echo 'ok 1 - title'; echo 'not ok - body'; exit 1",
        0.0,
        [("title", True, ""), ("body", False, "")],
        "ok 1 - title\nnot ok - body\n",
    ),
    "limits": (
        "seq -f 'ok - %04g' 300",
        1.0,
        [(f"{number:04}", True, "") for number in range(1, 201)],
        "".join(f"ok - {number:04}\n" for number in range(101, 301)),
    ),
    "invalid reward": (f"echo 85 > {REWARD_TXT}", None, [], ""),
    "linked reward": (f"ln -s /proc/sys/kernel/randomize_va_space {REWARD_TXT}; exit 1", 0, [], ""),
}


@pytest.mark.parametrize("case", RECORDED_MEASUREMENTS)
def test_measure_returns_values_recorded_for_measurement_version(create_driver, case):
    assert MEASUREMENT_VERSION == RECORDED_MEASUREMENT_VERSION, (
        "Update RECORDED_MEASUREMENTS and RECORDED_MEASUREMENT_VERSION for the new version."
    )
    test_script, reward, checks, output = RECORDED_MEASUREMENTS[case]
    driver = create_driver(f"test -f answer.txt || exit 1\n{test_script}")
    values = driver.measure_submission(driver.do_work("printf 42 > answer.txt")).values
    # Only the presence of an error is compared, because rewording needs no new version.
    assert values | {"error": bool(values["error"])} == {
        "reward": reward,
        "error": reward is None,
        "checks": [
            {"name": name, "passed": passed, "evidence": evidence, "skill_only": False}
            for name, passed, evidence in checks
        ],
        "output": output,
    }, (
        f"measure returns other values than MEASUREMENT_VERSION={MEASUREMENT_VERSION} did. "
        "Increment it in graders/command/grader.py, so that stored measurements are repeated, "
        "then update RECORDED_MEASUREMENTS."
    )


@pytest.mark.parametrize("solution", [None, "echo 1 > r"])
def test_reward_file_overrides_exit_code(create_driver, solution):
    driver = create_driver(f"cp r {REWARD_TXT} || echo 0 > {REWARD_TXT}; test ! -f r", solution)
    assert [driver.grade_work(work).quality for work in ("true", "echo 1 > r")] == [0, 1]


def test_reward_above_that_of_solution_is_1_and_invalid_one_is_0(create_driver):
    driver = create_driver(f"cp r {REWARD_TXT}", "echo 1 > r")
    scores = [driver.grade_work(f"echo {reward} > r") for reward in ("1.2", "nan")]
    assert [score.sound for score in scores] == [True, False]


def test_test_script_saved_on_windows_runs(create_driver):
    assert create_driver("\ufeffset -e\r\ntest -f out\r\n").grade_work("touch out").sound


@pytest.mark.parametrize("sandbox_name", ["bubblewrap", "none"])
def test_scripts_find_their_absolute_paths(create_driver, sandbox_name):
    driver = create_driver(
        f"cmp /tests/expected /workspace/out && echo 1 > {REWARD_TXT}; exit 1",
        "cp /solution/helper /workspace/out",
        {"tests/expected": "x", "solution/helper": "x"},
        sandbox_name=sandbox_name,
    )
    assert [driver.grade_work(f"printf {text} > out").sound for text in "xy"] == [True, False]


def test_each_pytest_and_tap_result_becomes_check(create_driver):
    files = {"tests/test_it.py": "def test_a(): pass\ndef test_b(): assert 1 == 2\n"}
    test_script = "echo 'not ok 1 - has a title'; python -m pytest /tests > /dev/null"
    score = create_driver(test_script, files=files).grade_work("true")
    assert {check.name: (check.passed, check.evidence) for check in score.checks} == {
        "test_it.py::test_a": (True, ""),
        "test_it.py::test_b": (False, "assert 1 == 2"),
        "has a title": (False, ""),
    }


def test_score_has_output_of_tests_only_if_they_fail(create_driver):
    driver = create_driver("echo expected 42; test -f out")
    outputs = [driver.grade_work(work).test_output for work in ("true", "touch out")]
    assert outputs == ["expected 42\n", ""]


def test_compute_key_depends_on_nested_test_files(create_driver):
    tasks = (create_driver("true", files={"tests/nested/expected": text}).task for text in "aab")
    assert len({create_grader(task).compute_key() for task in tasks}) == 2


def test_validate_task_names_oversized_file_in_tests(create_driver):
    task = create_driver("true").task
    with (task.directory / "tests/huge.bin").open("wb") as file:
        file.truncate(2 * 10**9)
    with pytest.raises(UserError, match=r"huge\.bin: takes .* over the limit"):
        create_grader(task).validate_task(has_judge=False)


def test_failure_after_index_outage_during_run_is_unknown(create_driver):
    driver = create_driver("test -f out")
    rewards = [
        driver.measure_submission(replace(driver.do_work(work), machine_fault="an outage")).values[
            "reward"
        ]
        for work in ("true", "touch out")
    ]
    assert rewards == [None, 1]
