"""`analyze_and_record` marks a verdict as exploratory if it reuses an earlier verdict's runs."""

import shutil

import pytest

from skillbench.analysis.verdict import analyze_and_record
from skillbench.cli.verdict import check_requirements
from skillbench.errors import UserError
from support.analyses import ARM, is_treatment_run
from support.scores import TASKS, edit_scores, fabricate_scores


def fabricate_study(**design):
    return fabricate_scores(2, baseline=0, effect=1, **design)


def set_arm_run_key(scores, name):
    return edit_scores(scores, is_treatment_run, key=name)


def count_earlier_verdicts(scores, store_directory):
    return analyze_and_record(scores, store_directory).comparisons[0].earlier_verdicts


def test_repeated_verdict_is_stored_once_and_is_not_exploratory(tmp_path):
    assert [count_earlier_verdicts(fabricate_study(), tmp_path) for _ in range(3)] == [0, 0, 0]
    assert len(list(tmp_path.glob("verdicts/*"))) == 1


@pytest.mark.parametrize(
    "second_scores",
    [
        fabricate_study(reps=6),
        fabricate_study(outcome="total"),
        fabricate_study(margin=3),
        fabricate_study(alpha=0.1),
        set_arm_run_key(fabricate_study(), "another"),
        edit_scores(
            fabricate_study(),
            lambda run: run.rep == 0,
            metrics=fabricate_study().runs[1].score.metrics,
        ),
    ],
    ids=["more reps", "outcome", "margin", "alpha", "another edit", "regraded"],
)
def test_second_verdict_on_same_runs_is_exploratory(tmp_path, second_scores):
    assert (
        check_requirements(analyze_and_record(fabricate_study(), tmp_path), ["helps"], False) == 0
    )
    analysis = analyze_and_record(second_scores, tmp_path)
    assert analysis.comparisons[0].sentence.startswith("Exploratory, after 1 earlier verdict: ")
    with pytest.raises(UserError, match="confirm=NAME"):
        check_requirements(analysis, ["helps"], False)
    assert check_requirements(analysis, ["helps", "cannot_tell"], True) == 0
    assert (
        count_earlier_verdicts(second_scores, tmp_path),
        count_earlier_verdicts(fabricate_study(), tmp_path),
    ) == (1, 0)


def test_skill_edits_are_counted_and_only_first_confirmation_is_not_exploratory(tmp_path):
    assert [
        count_earlier_verdicts(set_arm_run_key(fabricate_study(), name), tmp_path)
        for name in "abcde"
    ] == [0, 1, 2, 3, 4]
    assert count_earlier_verdicts(fabricate_study(seed=1, confirm="v1"), tmp_path) == 0
    assert count_earlier_verdicts(fabricate_study(seed=2, confirm="v2"), tmp_path) == 1


def test_version_that_differs_only_in_supporting_files_can_be_confirmed(tmp_path):
    assert count_earlier_verdicts(fabricate_study(seed=1, confirm="v1"), tmp_path) == 0
    second_scores = fabricate_study(seed=2, confirm="v2")
    control, arm = second_scores.design.arms
    arms = (control, arm.model_copy(update={"treatment": "another reference page"}))
    design = second_scores.design.model_copy(update={"arms": arms})
    assert (
        count_earlier_verdicts(second_scores.model_copy(update={"design": design}), tmp_path) == 0
    )


def test_verdict_with_only_unknown_scores_is_not_counted(tmp_path):
    analyze_and_record(
        edit_scores(fabricate_study(reps=4), sound=None, bounds={"quality": (0, 14)}), tmp_path
    )
    assert count_earlier_verdicts(fabricate_study(reps=3), tmp_path) == 0


def test_completing_missing_runs_or_scores_is_not_exploratory(tmp_path):
    partial_scores = fabricate_study(missing=[(TASKS[0], ARM, 2)])
    unjudged_scores = edit_scores(
        fabricate_study(), lambda run: run.rep == 1, bounds={"quality": (0, 14)}
    )
    assert [
        count_earlier_verdicts(scores, tmp_path)
        for scores in (partial_scores, unjudged_scores, fabricate_study())
    ] == [0, 0, 0]
    assert count_earlier_verdicts(fabricate_study(reps=4), tmp_path) == 1


def test_arms_planned_together_are_not_exploratory_until_one_is_dropped(tmp_path):
    three_arm_scores = fabricate_study(arms=("no_skill", ARM, "other"))
    assert [
        comparison.earlier_verdicts
        for comparison in analyze_and_record(three_arm_scores, tmp_path).comparisons
    ] == [0, 0]
    design = three_arm_scores.design.model_copy(update={"pairs": three_arm_scores.design.pairs[:1]})
    assert (
        count_earlier_verdicts(three_arm_scores.model_copy(update={"design": design}), tmp_path)
        == 2
    )


def test_verdict_histories_merge_by_copying_store(tmp_path):
    for store_name, name in [("local", "a"), ("remote", "a"), ("remote", "b")]:
        analyze_and_record(set_arm_run_key(fabricate_study(), name), tmp_path / store_name)
    shutil.copytree(tmp_path / "remote", tmp_path / "local", dirs_exist_ok=True)
    assert [
        count_earlier_verdicts(set_arm_run_key(fabricate_study(), name), tmp_path / "local")
        for name in "abc"
    ] == [0, 1, 2]


def test_corrupt_stored_verdict_raises_error_with_its_filename(tmp_path):
    analyze_and_record(fabricate_study(), tmp_path)
    [path] = tmp_path.glob("verdicts/*")
    path.write_text("{")
    with pytest.raises(UserError, match=path.name):
        analyze_and_record(fabricate_study(), tmp_path)
