import json

import pytest

from skillbench.analysis.measures import build_measures
from skillbench.analysis.verdict import analyze_scores
from skillbench.cli.main import main
from support.analyses import ARM, CONTROL, THREE_ARMS, set_criterion_points, write_and_read_tables
from support.scores import LEAK_FINDING, TASKS, edit_scores, fabricate_scores


def test_effects_table_has_cohens_d_for_every_task_and_measure(tmp_path):
    scores = fabricate_scores()
    for arm, rep in [(arm, rep) for arm in (CONTROL, ARM) for rep in range(3)]:
        points = (4, 4, 4, 1 + rep + 2 * (arm == ARM))
        scores = set_criterion_points(
            scores, lambda run, cell=(arm, rep): (run.arm, run.rep) == cell, points
        )
    csv_tables = write_and_read_tables(scores, tmp_path)
    rows = {(row["task"], row["measure"]): row for row in csv_tables["effects"]}
    assert rows.keys() == {
        (task, name) for task in (*TASKS, "overall") for name in build_measures(scores.design)
    }
    assert (rows[TASKS[0], "total"]["cohens_d"], rows[TASKS[0], "total"]["band"]) == ("2", "large")
    assert float(rows["overall", "total"]["cohens_d"]) == pytest.approx(2 / (20 / 28) ** 0.5)
    constant_row = rows[TASKS[0], "convergence"]
    assert (constant_row["delta"], constant_row["cohens_d"], constant_row["band"]) == (
        "0",
        "",
        "undefined",
    )
    first_row = csv_tables["summary"][0]
    assert (first_row["runs"], first_row["total_mean"], first_row["total_sd"]) == ("3", "14", "1")


def test_runs_table_lists_missing_run_under_its_arm(tmp_path):
    scores = fabricate_scores(1, missing=[(TASKS[0], ARM, 1)])
    row = write_and_read_tables(scores, tmp_path)["runs"][-1]
    assert (row["task"], row["condition"], row["rep"], row["score"]) == (TASKS[0], ARM, "1", "NA")


def test_analysis_and_tables_do_not_depend_on_run_order(tmp_path):
    scores = fabricate_scores(arms=THREE_ARMS, missing=[(TASKS[0], ARM, 0)])
    reversed_scores = scores.model_copy(update={"runs": scores.runs[::-1]})
    assert analyze_scores(scores) == analyze_scores(reversed_scores)
    assert write_and_read_tables(scores, tmp_path / "a") == write_and_read_tables(
        reversed_scores, tmp_path / "b"
    )


@pytest.mark.parametrize("name", ["=1+1", "@x"])
def test_tables_escape_spreadsheet_formulas_but_not_negative_numbers(tmp_path, name):
    findings = (LEAK_FINDING.model_copy(update={"check": name}),)
    csv_tables = write_and_read_tables(
        edit_scores(fabricate_scores(2, baseline=1, effect=-1), findings=findings), tmp_path
    )
    assert {row["findings"] for row in csv_tables["runs"]} == {f"'{name}"}
    assert float(csv_tables["effects"][0]["delta"]) < 0


@pytest.mark.parametrize("stop_early", [False, True])
def test_compare_reproduces_workflow_verdict_from_runs_table(tmp_path, capsys, stop_early):
    scores = fabricate_scores(
        7, reps=8, completed_reps=3, stop_early=stop_early, missing=[(TASKS[0], ARM, 1)]
    )
    write_and_read_tables(scores, tmp_path)
    flags = ["--table", str(tmp_path / "runs.csv"), "--a", CONTROL, "--b", ARM]
    flags += ["--scale", "0", "14"]
    if stop_early:
        flags += ["--max-reps", "8"]
    main(["compare", "--json", *flags])
    compare_result = json.loads(capsys.readouterr().out)
    workflow_result = analyze_scores(scores).comparisons[0].model_dump()
    for key in ("verdict", "delta", "on_these_tasks", "win_chance"):
        assert compare_result[key] == workflow_result[key]
    assert tuple(compare_result["meets"]) == workflow_result["meets"]
    assert compare_result["on_new_tasks"]["p"] == workflow_result["on_new_tasks"]["p"]
