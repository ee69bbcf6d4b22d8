import numpy as np
import pytest

from skillbench.analysis import hierarchy
from skillbench.analysis.hierarchy import fit_hierarchy
from skillbench.analysis.verdict import analyze_scores
from support.scores import TASKS, edit_scores, fabricate_scores


def test_task_effects_are_shrunk_separately_for_each_comparison():
    effects = {"better": 0.5, "worse": -0.5}
    scores = fabricate_scores(arms=["none", *effects], baseline=0.5, effect=effects)
    better, worse = fit_hierarchy(scores).comparisons
    assert better.mean_effect.mean > 0 > worse.mean_effect.mean
    assert list(better.tasks) == list(worse.tasks) == list(TASKS)
    observed_deltas = [task.delta for task in analyze_scores(scores).comparisons[0].tasks]
    shrunken_deltas = [estimate.mean for estimate in better.tasks.values()]
    assert min(observed_deltas) < min(shrunken_deltas) < max(shrunken_deltas) < max(observed_deltas)


def test_new_task_effect_is_estimated_only_when_new_tasks_test_is_significant():
    few, many = (
        fit_hierarchy(fabricate_scores(task_count, baseline=0, effect=1)).comparisons[0]
        for task_count in (5, 12)
    )
    assert (few.p_helps_new_task, few.new_task_effect) == (None, None)
    assert many.p_helps_new_task > 0.95
    assert many.new_task_effect.low < many.mean_effect.low < many.mean_effect.high
    assert "new task" not in few.sentence


@pytest.mark.slow
def test_posterior_intervals_cover_parameters_drawn_from_priors(monkeypatch):
    monkeypatch.setattr(hierarchy, "NOISE_DRAW_COUNT", 15)
    rng = np.random.default_rng(0)
    quantiles = []
    for _ in range(100):
        mean = rng.normal()
        tau = abs(rng.normal(0, 0.5))
        effects = rng.normal(mean, tau, 5)
        noise = rng.lognormal(rng.normal(-1), 0.5, (5, 1))
        control, arm = rng.normal(0, noise, (2, 5, 3))
        posterior = hierarchy._sample_posterior(
            list(zip(control, arm + effects[:, None], strict=True)), 1, rng
        )
        draws_and_true_values = zip(posterior, (mean, tau, effects), strict=True)
        quantiles.append(
            [
                np.ravel((draws < true_value).mean(axis=0))[0]
                for draws, true_value in draws_and_true_values
            ]
        )
    assert (abs(np.array(quantiles) - 0.5) < 0.4).mean(axis=0) == pytest.approx([0.8] * 3, abs=0.1)


def test_hierarchy_recovers_each_task_effect_with_many_reps():
    scores = fabricate_scores(reps=100, baseline=1, effect=0, rehearsal=True)
    planted = dict(zip(TASKS, [-4, -2, 0, 2, 4], strict=True))

    def shift_quality(run):
        gain = planted[run.run.task] if run.run.arm == "with_skill" else 0
        score = run.score.model_copy(update={"metrics": {"quality": run.score.quality - 6 + gain}})
        return run.model_copy(update={"score": score})

    result = fit_hierarchy(
        scores.model_copy(update={"runs": [shift_quality(run) for run in scores.runs]})
    )
    [pooled] = result.comparisons
    assert {task: estimate.mean for task, estimate in pooled.tasks.items()} == pytest.approx(
        planted, abs=0.6
    )
    assert all(0.25 < estimate.high - estimate.low < 0.6 for estimate in pooled.tasks.values())
    assert "REHEARSAL" in result.notice
    assert pooled.sentence.startswith("Rehearsal only")


def test_hierarchy_fits_scores_with_zero_within_arm_variance():
    [pooled] = fit_hierarchy(fabricate_scores(baseline=0, effect=1, outcome="sound")).comparisons
    assert all(0.5 < estimate.low < estimate.high <= 1 for estimate in pooled.tasks.values())


@pytest.mark.parametrize(
    ("scores", "reason"),
    [
        (fabricate_scores(2), "needs 3 tasks"),
        (fabricate_scores(reps=1), "one run a task"),
        (edit_scores(fabricate_scores(), metrics={"quality": 14}), "same score"),
        (fabricate_scores(outcome="cost"), "no scale"),
        (edit_scores(fabricate_scores(), bounds={"quality": (0, 14)}), "provisional"),
        (edit_scores(fabricate_scores(), contamination=("a canary",)), "blocked"),
    ],
)
def test_hierarchy_is_withheld_with_reason_when_it_cannot_be_fitted(scores, reason):
    assert reason in fit_hierarchy(scores).comparisons[0].withheld
