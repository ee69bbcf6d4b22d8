import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillbench.cli.main import main
from skillbench.compare.arms import ArmScores, RunSource
from skillbench.compare.comparison import compare_arms
from skillbench.compare.options import ComparisonOptions


def assign_task_ids(values):
    return {f"t{index}": value for index, value in enumerate(values)}


OUTCOMES_A = assign_task_ids([1] * 42 + [0] * 58)
OUTCOMES_B = assign_task_ids([1] * 40 + [0] * 2 + [1] * 12 + [0] * 46)


def test_compare_reports_mcnemar_for_one_binary_outcome_per_task(write_inputs, run_compare):
    result = run_compare(*write_inputs(manifest=list(OUTCOMES_A), a=OUTCOMES_A, b=OUTCOMES_B))
    assert (result["n_tasks"], result["rate_a"], result["rate_b"]) == (100, 0.42, 0.52)
    assert result["mcnemar"]["p_exact"] == result["on_these_tasks"]["p"] == 0.012939453125
    assert result["on_new_tasks"] == result["on_these_tasks"]
    assert result["bootstrap"].keys() == {"n_boot", "seed", "alpha", "low", "high", "mean"}
    assert (result["verdict"], result["per_seed"], result["seed_sd_delta"]) == ("helps", [], None)


def test_intervals_match_reference_for_1400_tasks(write_inputs, run_compare):
    a, b = (
        assign_task_ids(index < round(1400 * rate) for index in range(1400))
        for rate in (0.56, 0.679)
    )
    result = run_compare(*write_inputs(a=a, b=b))
    assert result["mcnemar"]["b_only"] == 167
    assert result["delta"] == pytest.approx(0.1193, abs=5e-5)
    for interval in (result["bootstrap"], result["on_these_tasks"]):
        assert (interval["low"], interval["high"]) == pytest.approx((0.102, 0.136), abs=0.003)


@pytest.mark.parametrize(
    "manifest",
    [["1", "b"], {"ids": [1, "b"]}, {"tasks": [{"id": 1}, "b"]}, {"outcomes": {"1": 0, "b": 1}}],
)
def test_compare_accepts_every_manifest_and_outcome_format(write_inputs, run_compare, manifest):
    a = {"outcomes": {"1": [True, 0, 0], "b": {"seeds": [1, 1, 0]}}, "model": "any"}
    result = run_compare(
        *write_inputs(manifest=manifest, a=a, b={"b": [1, 1, 1], "1": [1.0, 0, 1]})
    )
    assert result["mcnemar"] is None
    assert result["n_tasks"] == 2
    assert [(rep["seed"], rep["delta"]) for rep in result["per_seed"]] == [(0, 0), (1, 0), (2, 1)]
    assert result["seed_mean_delta"] == pytest.approx(1 / 3)
    assert result["seed_sd_delta"] == pytest.approx(3**-0.5)


@pytest.mark.parametrize(
    ("contents", "expected_reason"),
    [
        ({"b": {"x": 1}}, "lacks 'y'"),
        ({"b": {"x": 1, "y": 0, "z": 0}}, "adds 'z'"),
        ({"manifest": ["x"]}, "manifest: it adds 'y'"),
        ({"manifest": []}, "is empty"),
        ({"manifest": ["x", "y", "x"]}, "duplicate id 'x'"),
        ({"manifest": ["x", " "]}, "id is empty"),
        ({"manifest": [{"name": "x"}]}, "not None"),
        ({"manifest": {"names": []}}, "must be a list of ids"),
        ({"b": {}}, "are empty"),
        ({"b": " \n"}, "the file is empty"),
        ({"b": [1, 0]}, "outcomes must be a JSON object"),
        ({"b": '{"x": 1, "y": 0, "x": 0}'}, "duplicate key 'x'"),
        ({"b": '{"x": NaN, "y": 0}'}, "nan is not a finite"),
        ({"b": '{"x": [1, -Infinity], "y": 0}'}, "not a finite"),
        ({"b": {"x": 10**400, "y": 0}}, "not a finite"),
        ({"b": {"x": [], "y": 0}}, "empty list"),
        ({"b": {"x": {"seeds": []}, "y": 0}}, "empty list"),
        ({"b": {"x": None, "y": 0}}, "task 'x': None is not a number"),
        ({"b": {"x": "1", "y": 0}}, "not a number"),
        ({"b": {"x": [[1]], "y": 0}}, "not a number"),
        ({"b": {"x": 0.5, "y": 0}}, "--allow-graded"),
        ({"b": '{"x": 1,'}, "not valid JSON"),
        ({"b": "[" * 100_000}, "not valid JSON"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_compare_rejects_invalid_file_with_reason(
    write_inputs, run_compare, contents, expected_reason
):
    valid_outcomes = {"x": 1, "y": 0}
    flags = write_inputs(**{"a": valid_outcomes, "b": valid_outcomes} | contents)
    assert expected_reason in run_compare(*flags, exit_code=2)["refuse_reason"]


@pytest.mark.parametrize(
    "flags",
    [
        *("--alpha 2", "--alpha 0", "--alpha nan", "--alpha x", "--boot 0", "--boot 10000000"),
        *("--seed -1", "--margin -1", "--margin inf", "--require good"),
        *("--aa", "--max-reps 0", "--score total", "--scale 1 0", "--scale 0 inf", "--scale 0 0.5"),
    ],
)
def test_compare_rejects_invalid_flag(write_inputs, run_compare, flags):
    result = run_compare(*write_inputs(a=OUTCOMES_A, b=OUTCOMES_B), *flags.split(), exit_code=2)
    assert flags.split()[0] in result["refuse_reason"]


def test_task_ids_match_across_unicode_normalization_forms(write_inputs, run_compare):
    assert run_compare(*write_inputs(a={"\u00e9": 0}, b={"e\u0301": 1}))["delta"] == 1


def write_cost_table(directory, column, old_cost, new_cost):
    rows = (
        f"t{task},{arm},{rep},{cost * (1 + rep / 10)}"
        for task in range(6)
        for rep in range(3)
        for arm, cost in (("old", old_cost), ("new", new_cost))
    )
    (directory / "t.csv").write_text("\n".join([f"task,condition,rep,{column}", *rows]))
    return ["--table", directory / "t.csv", "--a", "old", "--b", "new", "--score", column]


@pytest.mark.parametrize(
    "column", ["cost_usd", "Total tokens", "latencyMs", "wall_time_s", "n_errors"]
)
def test_cost_column_defaults_to_lower_is_better(tmp_path, run_compare, column):
    result = run_compare(*write_cost_table(tmp_path, column, 0.1, 0.3), "--allow-graded")
    assert (result["verdict"], result["lower_is_better"]) == ("harms", True)
    assert (result["delta"], result["scale"]) == (pytest.approx(0.22), None)


@pytest.mark.parametrize("column", ["cost_saved", "tokens_per_second", "on_time"])
def test_ambiguous_score_name_requires_direction_flag(tmp_path, run_compare, column):
    flags = [*write_cost_table(tmp_path, column, 0.1, 0.3), "--allow-graded"]
    assert "--lower-is-better" in run_compare(*flags, exit_code=2)["refuse_reason"]
    assert run_compare(*flags, "--higher-is-better")["verdict"] == "helps"
    assert run_compare(*flags, "--lower-is-better")["verdict"] == "harms"


def test_no_worse_requires_scale_and_depends_on_its_width(tmp_path, run_compare):
    flags = [*write_cost_table(tmp_path, "total", 15, 15), "--allow-graded", "--margin", 5]
    assert run_compare(*flags)["verdict"] == "cannot_tell"
    assert run_compare(*flags, "--scale", 0, 20)["verdict"] == "no_worse"
    assert run_compare(*flags, "--scale", 0, 100)["verdict"] == "cannot_tell"


def test_self_comparison_requires_aa_flag(write_inputs, run_compare):
    assert "--b --aa" in run_compare(*write_inputs(a=OUTCOMES_A), exit_code=2)["refuse_reason"]
    result = run_compare(*write_inputs(a=OUTCOMES_A), "--aa")
    assert (result["delta"], result["verdict"]) == (0, "cannot_tell")
    assert result["mcnemar"]["p_exact"] == 1
    assert "A/A" in result["notes"][0]


def test_verdict_on_graded_scores_ignores_bootstrap_interval(write_inputs, run_compare):
    result = run_compare(
        *write_inputs(a=assign_task_ids([0.1] * 5), b=assign_task_ids([0.5, 0.6, 0.7, 0.8, 0.9])),
        "--allow-graded",
    )
    assert result["mcnemar"] is None
    assert result["bootstrap"]["low"] > 0
    assert result["verdict"] == "cannot_tell"
    assert (result["on_these_tasks"]["p"], result["scale"]) == (0.0625, [0, 1])


@pytest.mark.parametrize(
    ("a", "b", "flags", "verdict", "exit_code"),
    [
        (OUTCOMES_A, OUTCOMES_B, "--require helps", "helps", 0),
        (OUTCOMES_A, OUTCOMES_B, "--require no_worse --margin 0.01", "helps", 0),
        (OUTCOMES_A, OUTCOMES_B, "--require no_worse", "helps", 0),
        (OUTCOMES_B, OUTCOMES_A, "", "harms", 0),
        (OUTCOMES_B, OUTCOMES_A, "--require no_worse --margin 0.9", "harms", 1),
        (OUTCOMES_A, OUTCOMES_A, "--require no_worse --margin 0.05", "no_worse", 0),
        (OUTCOMES_A, OUTCOMES_A, "--require no_worse --margin 0.02", "cannot_tell", 1),
        (OUTCOMES_A, OUTCOMES_A, "--require helps --require cannot_tell", "cannot_tell", 0),
        (OUTCOMES_A, OUTCOMES_B, "--require helps --alpha 0.01", "cannot_tell", 1),
        (OUTCOMES_A, OUTCOMES_B, "--require helps --max-reps 30", "cannot_tell", 1),
    ],
)
def test_require_flag_sets_exit_code(write_inputs, run_compare, a, b, flags, verdict, exit_code):
    result = run_compare(*write_inputs(a=a, b=b), *flags.split(), exit_code=exit_code)
    assert result["verdict"] == verdict


@settings(max_examples=40)
@given(
    st.lists(st.tuples(*[st.lists(st.integers(0, 9), min_size=2, max_size=2)] * 2), min_size=1),
    st.randoms(),
)
def test_result_is_independent_of_task_names_and_order(tasks, random):
    def compare_in_order(task_indices):
        scores_by_arm = zip(*(tasks[index] for index in task_indices), strict=True)
        arm_a, arm_b = (
            ArmScores(name, RunSource(name), assign_task_ids(scores))
            for name, scores in zip("AB", scores_by_arm, strict=True)
        )
        options = ComparisonOptions(resample_count=50, allow_graded=True)
        return compare_arms(arm_a, arm_b, None, options)

    order = random.sample(range(len(tasks)), len(tasks))
    assert compare_in_order(range(len(tasks))) == compare_in_order(order)


def test_markdown_starts_with_verdict_and_escapes_arm_names(tmp_path, capsys):
    name = "`<b>\x1b[31m*x*"
    rows = (f"t{task},{arm},{score}" for task in range(8) for arm, score in (("old", 0), (name, 1)))
    (tmp_path / "t.csv").write_text("\n".join(["task,condition,score", *rows]))
    assert main(["compare", "--table", str(tmp_path / "t.csv"), "--a", "old", "--b", name]) == 0
    stdout = capsys.readouterr().out
    assert stdout.startswith("# Verdict: helps\n")
    assert "B is `'<b> [31m*x*`" in stdout
    assert "Exact p = 0.00781" in stdout


def test_compare_imports_no_slow_library(write_inputs):
    script = (
        "import sys; from skillbench.cli.main import main; assert main(sys.argv[1:]) == 0; "
        "sys.exit(' '.join({'scipy', 'polars', 'pydantic', 'inspect_ai'} & set(sys.modules)) or 0)"
    )
    process = subprocess.run(
        [sys.executable, "-c", script, "compare", *write_inputs(a=OUTCOMES_A, b=OUTCOMES_B)],
        check=False,
    )
    assert process.returncode == 0


def test_unequal_rep_counts_weight_tasks_equally_and_omit_per_seed(tmp_path, run_compare):
    rows = ["x,old,0,0", "x,old,1,1", "x,new,0,1", "y,old,0,0", "y,new,0,1", "y,other,0,0"]
    (tmp_path / "t.csv").write_text("\n".join(["task,condition,rep,score", *rows]))
    result = run_compare("--table", tmp_path / "t.csv", "--a", "old", "--b", "new")
    assert (result["n_tasks"], result["n_runs"], result["per_seed"]) == (2, 5, [])
    assert result["delta"] == 0.75
    # Two of the 3 x 2 permutations give the observed difference, and p is two-sided.
    assert result["on_new_tasks"]["p"] == pytest.approx(2 / 3)


@pytest.mark.slow
def test_compare_reproduces_results_of_public_tables(shared_directory, run_compare):
    directory = shared_directory / "data/outcomes"
    result = run_compare("--table", directory / "activation_650.csv", "--a", "b-c1", "--b", "c-c1")
    assert (round(result["delta"], 3), result["on_new_tasks"]["p"]) == (0.148, 0.125)
    unbalanced = run_compare(
        "--table", directory / "activation_650.csv", "--a", "a-c1", "--b", "c-c1"
    )
    assert (unbalanced["n_tasks"], unbalanced["n_runs"], unbalanced["per_seed"]) == (18, 110, [])
    table = directory / "capevolve_old_vs_new.csv"
    result = run_compare("--table", table, "--a", "old_skill", "--b", "new_skill")
    assert (round(result["delta"], 3), result["verdict"]) == (0.111, "cannot_tell")
