"""The reader for skill-creator's benchmark.json."""

import pytest

ARM_FLAGS = ("--a", "without_skill", "--b", "with_skill")


def build_run(eval_id, configuration, marks, run_number=1, **result_fields):
    """Return an item of `runs` as aggregate_benchmark.py writes it, for the booleans `marks`."""
    result = {"passed": sum(marks), "total": len(marks), "time_seconds": 0.0, "tokens": 100}
    result["pass_rate"] = sum(marks) / len(marks) if marks else 0.0
    return {
        "eval_id": eval_id,
        "configuration": configuration,
        "run_number": run_number,
        "result": result | result_fields,
        "expectations": [{"text": f"e{index}", "passed": mark} for index, mark in enumerate(marks)],
    }


@pytest.fixture
def runs():
    """Three evals with two runs in each arm. The pass rate is 0.5 without the skill, and 1 with."""
    return [
        build_run(eval_id, configuration, [True, configuration == "with_skill"], run_number)
        for configuration in ("with_skill", "without_skill")
        for eval_id in range(3)
        for run_number in (1, 2)
    ]


def test_benchmark_runs_are_paired_by_eval_id(runs, write_inputs, run_compare):
    result = run_compare(*write_inputs(table={"runs": runs}), *ARM_FLAGS)
    assert (result["n_tasks"], result["n_runs"], result["verdict"]) == (3, 12, "helps")
    assert (result["rate_a"], result["rate_b"], result["differences"]) == (0.5, 1, [])


def test_ungraded_and_omitted_runs_are_missing(runs, write_inputs, run_compare):
    runs[0] = build_run(0, "with_skill", [])
    # The last eval has no run without the skill, and the one before it has one run of two.
    result = run_compare(*write_inputs(table={"runs": runs[:-3]}), *ARM_FLAGS)
    assert (result["missing"], result["rate_b"]) == ({"a": 3, "b": 1}, 1)


def test_baseline_with_fewer_reps_has_no_missing_runs(runs, write_inputs, run_compare):
    flags = write_inputs(table={"runs": runs[:6] + runs[6::2]})
    assert run_compare(*flags, *ARM_FLAGS)["missing"] == {"a": 0, "b": 0}


@pytest.mark.parametrize(
    ("run", "expected_rate"),
    [
        (build_run(0, "with_skill", [False, False]), 0),
        (build_run(0, "with_skill", [True, False], pass_rate=0.0, passed=0, total=0), 0.5),
        (build_run(0, "with_skill", [], pass_rate=None, passed=1, total=4), 0.25),
        ({"eval_name": "a", "configuration": "new_skill", "summary": {"pass_rate": 0.75}}, 0.75),
    ],
)
def test_pass_rate_falls_back_to_counts_and_marks(write_inputs, run_compare, run, expected_rate):
    assert run_compare(*write_inputs(a={"runs": [run]}), "--aa")["rate_a"] == expected_rate


@pytest.mark.parametrize("score_name", ["tokens", "result.tokens"])
def test_unmeasured_token_count_is_missing(runs, write_inputs, run_compare, score_name):
    runs[0]["result"]["tokens"] = 0
    result = run_compare(*write_inputs(table={"runs": runs}), *ARM_FLAGS, "--score", score_name)
    assert (result["rate_b"], result["missing"]["b"], result["lower_is_better"]) == (100, 1, True)


def test_two_iterations_compare_with_skill_and_name_differences(runs, write_inputs, run_compare):
    flags = write_inputs(a={"metadata": {"executor_model": "small"}, "runs": runs})
    runs[0]["expectations"][0]["text"] = "easier"
    flags += write_inputs(b={"metadata": {"executor_model": "large"}, "runs": runs})
    result = run_compare(*flags)
    assert (result["rate_a"], result["not_compared"]) == (1, {"without_skill": 6})
    assert {entry["setting"]: entry["n_tasks"] for entry in result["differences"]} == {
        "executor_model": 3,
        "expectations": 1,
    }


def test_different_eval_names_under_one_id_are_refused(runs, write_inputs, run_compare):
    flags = write_inputs(
        a={"runs": [run | {"eval_name": "abc"[run["eval_id"]]} for run in runs]},
        b={"runs": [run | {"eval_name": "cba"[run["eval_id"]]} for run in runs]},
    )
    assert "2 of 3 tasks" in run_compare(*flags, exit_code=2)["refuse_reason"]
    assert run_compare(*flags, "--task-column", "eval_name")["n_tasks"] == 3


@pytest.mark.parametrize(
    "layout",
    [
        {
            "evals": [
                {"eval_id": 0, "without_skill": {"pass_rate": 0.25}, "with_skill": {"pass_rate": 1}}
            ]
        },
        {
            "without_skill": {"evals": [{"eval_id": 0, "pass_rate": 0.25}]},
            "with_skill": {"evals": [{"eval_id": 0, "pass_rate": 1}]},
        },
        {
            "configurations": [
                {"name": "without_skill", "evals": [{"eval_name": "a", "pass_rate": 0.25}]},
                {"name": "with_skill", "evals": [{"eval_name": "a", "pass_rate": 1}]},
            ]
        },
    ],
)
def test_nested_layouts_are_read_without_their_summary(write_inputs, run_compare, layout):
    document = {"skill_name": "s", "summary": {"with_skill": {"pass_rate": 0}}} | layout
    result = run_compare(*write_inputs(table=document), *ARM_FLAGS)
    assert (result["n_runs"], result["delta"]) == (2, 0.75)
    flags = write_inputs(table={"skill_name": "s", "iterations": [layout, layout]})
    assert "duplicate row" in run_compare(*flags, *ARM_FLAGS, exit_code=2)["refuse_reason"]


def test_benchmark_without_runs_is_refused(write_inputs, run_compare):
    flags = write_inputs(table={"runs": [], "run_summary": {}})
    assert "grading.json" in run_compare(*flags, *ARM_FLAGS, exit_code=2)["refuse_reason"]
