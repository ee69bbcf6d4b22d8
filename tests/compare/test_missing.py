"""Runs without a score are reported, and cannot produce a verdict."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillbench.cli.main import main
from skillbench.compare.arms import ArmScores, RunSource
from skillbench.compare.comparison import compare_arms
from skillbench.compare.options import ComparisonOptions


@pytest.fixture
def write_table(tmp_path):
    def write_file(old_scores, new_scores, *extra_rows):
        rows = [
            f"t{task},{name},{rep},{score}"
            for name, tasks in (("old", old_scores), ("new", new_scores))
            for task, scores in enumerate(tasks)
            for rep, score in enumerate(scores)
        ]
        (tmp_path / "t.csv").write_text("\n".join(["task,condition,rep,score", *rows, *extra_rows]))
        return ["--table", tmp_path / "t.csv", "--a", "old", "--b", "new"]

    return write_file


def test_missing_failures_make_verdict_provisional(write_table, run_compare):
    flags = write_table([[1, 0, 0]] * 12, [[1, "NA", "NA"]] * 12)
    result = run_compare(*flags)
    assert (result["verdict"], result["missing"]) == ("cannot_tell", {"a": 0, "b": 24})
    assert (result["rate_b"], result["per_seed"]) == (1, [])
    assert (result["provisional"], result["meets"], result["on_new_tasks"]["p"]) == (True, [], 1)
    assert main(["compare", *map(str, flags), "--require", "cannot_tell"]) == 2


def test_verdict_is_given_when_missing_scores_cannot_change_it(write_table, run_compare):
    assert (
        run_compare(*write_table([[0, 0]] * 8, [[1, 1]] * 7 + [["NA", "NA"]]))["verdict"] == "helps"
    )


def test_no_worse_accounts_for_missing_runs(write_table, run_compare):
    old_scores = [[1] * 10] * 10
    flags = ["--margin", 0.1]
    assert run_compare(*write_table(old_scores, [[1] * 8] * 10), *flags)["verdict"] == "no_worse"
    assert (
        run_compare(*write_table(old_scores, [[1] * 8 + ["NA"] * 2] * 10), *flags)["verdict"]
        == "cannot_tell"
    )


def test_missing_score_on_unbounded_scale_prevents_verdict(write_table, run_compare):
    flags = [*write_table([[2, 3]] * 12, [[8, 9]] * 11 + [[8, "NA"]]), "--allow-graded"]
    assert run_compare(*flags)["verdict"] == "cannot_tell"
    assert run_compare(*flags, "--scale", 0, 10)["verdict"] == "helps"


def test_compare_rejects_input_without_task_scored_in_both_arms(write_table, run_compare):
    assert (
        "No task has a score"
        in run_compare(*write_table([[1]], [["NA"]]), exit_code=2)["refuse_reason"]
    )


def test_other_arms_are_listed_and_mistyped_arm_counts_as_missing(write_table, run_compare):
    other_rows = [f"t0,arm{index},0,1" for index in range(40)]
    result = run_compare(
        *write_table([[0]] * 6, [[1]] * 6, "t0,old.,1,1", "t1,old.,1,1", *other_rows)
    )
    assert result["not_compared"] == {"old.": 2} | {f"arm{index}": 1 for index in range(40)}
    assert all(f"`{name}`" in result["notes"][0] for name in result["not_compared"])
    assert (result["missing"], result["verdict"]) == ({"a": 2, "b": 0}, "cannot_tell")
    assert run_compare(*write_table([[0]] * 6, [[1]] * 6, *other_rows))["verdict"] == "helps"


@settings(max_examples=30)
@given(st.randoms(use_true_random=True), st.booleans())
def test_verdict_with_missing_runs_is_cannot_tell_or_complete_data_verdict(random, lower_is_better):
    def compute_verdict(scores_by_arm):
        arm_a, arm_b = (
            ArmScores(name, RunSource(name), dict(enumerate(tasks)))
            for name, tasks in zip("AB", scores_by_arm, strict=True)
        )
        options = ComparisonOptions(resample_count=1, lower_is_better=lower_is_better)
        return compare_arms(arm_a, arm_b, None, options)["verdict"]

    complete_scores = [
        [[float(random.random() < pass_rate) for _ in range(4)] for _ in range(6)]
        for pass_rate in (0.25, 0.75)
    ]
    masked_scores = [
        [[None if random.random() < 0.08 else score for score in task] for task in tasks]
        for tasks in complete_scores
    ]
    assert compute_verdict(masked_scores) in ("cannot_tell", compute_verdict(complete_scores))
