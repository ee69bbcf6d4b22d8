import pytest

from skillbench.analysis.stopping import should_stop_study
from skillbench.analysis.verdict import analyze_scores
from skillbench.cli.verdict import check_requirements
from skillbench.errors import UserError
from support.analyses import analyze_first_comparison, fabricate_constant_quality, is_treatment_run
from support.scores import TASKS, edit_scores


def remove_judge_replies(scores, predicate):
    changes = {"metrics": {"quality": 1}, "bounds": {"quality": (0, 1)}, "judge_error": "429"}
    return edit_scores(scores, predicate, **changes)


def test_one_missing_judge_reply_does_not_reverse_harms_verdict():
    scores = remove_judge_replies(
        fabricate_constant_quality(0.9, 0.1),
        lambda run: is_treatment_run(run) and (run.task, run.rep) == (TASKS[0], 0),
    )
    comparison = analyze_first_comparison(scores)
    assert (comparison.verdict, comparison.provisional) == ("harms", False)
    assert "allows for 1 unknown score" in comparison.sentence
    assert check_requirements(analyze_scores(scores), ["helps"], False) == 1


def test_verdict_is_provisional_when_missing_replies_could_change_it():
    scores = remove_judge_replies(
        fabricate_constant_quality(0.5, 0.1, reps=8, completed_reps=3, stop_early=True),
        is_treatment_run,
    )
    comparison = analyze_first_comparison(scores)
    assert (comparison.verdict, comparison.provisional) == ("cannot_tell", True)
    assert comparison.sentence.startswith("pymc-modeling has no verdict: 15 runs")
    assert "the judge gave no reply" in comparison.sentence
    assert comparison.new_tasks_sentence == "Nothing can be said about new tasks."
    assert not comparison.primary.differs
    assert not should_stop_study(scores)
    with pytest.raises(UserError, match="Without a verdict"):
        check_requirements(analyze_scores(scores), ["helps", "cannot_tell"], False)


def test_unverified_answers_are_not_sound_and_make_verdict_provisional():
    scores = edit_scores(
        fabricate_constant_quality(1, 1, outcome="sound"),
        lambda run: not is_treatment_run(run),
        sound=None,
    )
    analysis = analyze_scores(scores)
    assert (analysis.arms[0].sound.count, analysis.comparisons[0].provisional) == (0, True)


def test_helps_meets_no_worse_only_when_mean_loss_is_excluded(capsys):
    few, many = (
        analyze_scores(fabricate_constant_quality(0.7, 0.75, margin=0.1, reps=reps))
        for reps in (3, 10)
    )
    assert [check_requirements(analysis, ["helps"], False) for analysis in (few, many)] == [0, 0]
    assert [check_requirements(analysis, ["no_worse"], False) for analysis in (few, many)] == [1, 0]
    assert "rare failures" in capsys.readouterr().err
