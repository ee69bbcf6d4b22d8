import pytest

from skillbench.analysis.verdict import analyze_scores
from skillbench.cli.main import main
from support.analyses import (
    ARM,
    CERTAIN_GAIN,
    CONTROL,
    is_treatment_run,
    set_criterion_points,
    write_and_read_tables,
)
from support.scores import TASKS, edit_scores, fabricate_scores


def test_missing_bounds_impute_worst_and_best_scores():
    scores = fabricate_scores(missing=[(TASKS[0], ARM, 0), (TASKS[1], CONTROL, 2)], outcome="total")
    scores = set_criterion_points(set_criterion_points(scores), is_treatment_run, (5, 5, 4, 4))
    analysis = analyze_scores(scores)
    bounds = analysis.comparisons[0].missing
    assert bounds.worst_delta == pytest.approx(2 - (18 + 4) / 15)
    assert bounds.best_delta == pytest.approx(2 + (2 + 16) / 15)
    assert (bounds.runs, bounds.worst_verdict, bounds.best_verdict) == (2, "cannot_tell", "helps")
    assert (analysis.comparisons[0].provisional, analysis.comparisons[0].meets) == (True, ())
    assert [caveat.kind for caveat in analysis.caveats] == ["missing_runs"]


def test_rehearsal_recovers_planted_effect_and_labels_every_output(tmp_path, capsys):
    missing_runs = [(TASKS[4], ARM, 1)]
    scores = fabricate_scores(baseline=0.2, effect=0.7, rehearsal=True, missing=missing_runs)
    analysis = analyze_scores(scores)
    [comparison] = analysis.comparisons
    recovery = comparison.recovery
    assert (recovery.planted, recovery.covered, recovery.misjudged_runs) == (0.7, True, 0)
    assert recovery.drawn == pytest.approx(recovery.recovered)
    for sentence in (
        comparison.sentence,
        comparison.new_tasks_sentence,
        comparison.missing.sentence,
    ):
        assert sentence.startswith("Rehearsal only: ")
    assert "no model's opinion" in analysis.appropriateness_by
    assert "REHEARSAL" in analysis.model_dump_json()[:80]
    for rows in write_and_read_tables(scores, tmp_path).values():
        assert all(next(iter(row.values())).startswith("REHEARSAL") for row in rows)
    main(["compare", "--table", str(tmp_path / "runs.csv"), "--a", ARM, "--aa", "--allow-graded"])
    assert "REHEARSAL" in capsys.readouterr().out.splitlines()[0]


def test_positive_control_fails_when_grader_passes_every_run():
    scores = edit_scores(fabricate_scores(rehearsal=True, **CERTAIN_GAIN), sound=True)
    recovery = analyze_scores(scores).comparisons[0].recovery
    assert (recovery.drawn, recovery.recovered) == (1, 0)
    assert (recovery.covered, recovery.misjudged_runs) == (False, 15)
