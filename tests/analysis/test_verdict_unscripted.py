"""Analyze unscripted submissions for the twelve tasks, with and without a skill, as two arms."""

import runpy

import pytest

from skillbench.analysis.verdict import analyze_scores
from skillbench.paths import SHIPPED_DIRECTORY
from skillbench.tasks.catalog import find_task_directories
from support.scores import fabricate_scores

accuracy = runpy.run_path(str(SHIPPED_DIRECTORY / "tests/graders/posterior/accuracy.py"))


def score_submissions_as_arms(submissions_directory, work_directory):
    scores = fabricate_scores(tasks=list(find_task_directories(SHIPPED_DIRECTORY)), reps=1)

    def score_run(run):
        source = submissions_directory / f"{run.run.task}__unscripted_{run.run.arm}"
        score = accuracy["score_submission"](source, {"task": run.run.task}, work_directory).score
        return run.model_copy(update={"score": score})

    return scores.model_copy(update={"runs": tuple(map(score_run, scores.runs))})


@pytest.mark.slow
def test_verdict_is_cannot_tell_when_correct_answers_differ_only_in_style(
    tmp_path, require_program
):
    require_program("bwrap")
    [comparison] = analyze_scores(
        score_submissions_as_arms(accuracy["SUBMISSIONS_DIRECTORY"], tmp_path)
    ).comparisons
    assert (comparison.verdict, comparison.provisional) == ("cannot_tell", False)
