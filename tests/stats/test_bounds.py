import numpy as np
import pytest
from scipy import stats as scipy_stats

from skillbench.stats import Difference, infer
from skillbench.stats.bounds import compute_gaffke_lower_bound


@pytest.mark.parametrize(("pass_count", "run_count"), [(15, 15), (1, 15), (12, 15), (500, 1000)])
@pytest.mark.parametrize("level", [0.025, 0.0005])
def test_gaffke_bound_matches_clopper_pearson_for_binary_scores(pass_count, run_count, level):
    counts = np.array([run_count - pass_count, pass_count], float)
    bound = compute_gaffke_lower_bound(np.array([0.0, 1]), counts, 0, level)
    assert (
        0.95 < scipy_stats.beta.cdf(bound, pass_count, run_count - pass_count + 1) / level < 1.001
    )


def test_gaffke_interval_matches_quantiles_of_dirichlet_weighted_means():
    rng = np.random.default_rng(0)
    scores_a, scores_b = rng.integers(8, 21, size=(2, 12))
    weights = rng.dirichlet(np.ones(13), 200_000)
    low = np.quantile(weights @ np.append(scores_b - scores_a, -20), 0.025)
    high = np.quantile(weights @ np.append(scores_b - scores_a, 20), 0.975)
    difference = Difference([([a], [b]) for a, b in zip(scores_a, scores_b, strict=True)], (0, 20))
    assert difference.compute_interval(0.05) == pytest.approx((low, high), abs=0.06)


def test_gaffke_interval_stays_wide_when_one_task_has_one_run():
    # A 90% crash rate on the last task would often be unobserved, and would cost nine points.
    [result] = infer([Difference([([20] * 200, [20] * 200), ([20], [20])], (0, 20))])
    assert result.max_loss > 9


def test_gaffke_interval_with_random_pairs_approximates_all_pairs(monkeypatch):
    tasks = np.random.default_rng(0).random((3, 2, 200)).tolist()
    expected = Difference(tasks, (0, 1)).compute_interval(0.05)
    monkeypatch.setattr("skillbench.stats.bounds.MAX_PAIR_COUNT", 1)
    assert Difference(tasks, (0, 1)).compute_interval(0.05) == pytest.approx(expected, abs=0.002)


@pytest.mark.slow
def test_gaffke_interval_has_coverage_on_random_tasks_with_unequal_run_counts():
    rng = np.random.default_rng(0)
    miss_rates = []
    for _ in range(40):
        task_count = rng.integers(1, 9)
        score_values = np.array([0, rng.random(), 1])
        pmfs = rng.dirichlet([rng.choice([0.1, 0.5]), 0.3, rng.choice([0.3, 3])], (task_count, 2))
        true_delta = np.diff(pmfs @ score_values).mean()
        run_counts = rng.choice([1, 3, 10, 30], (task_count, 2))
        draws = [
            [
                rng.choice(score_values, (500, run_count), p=pmf).tolist()
                for run_count, pmf in zip(*task, strict=True)
            ]
            for task in zip(run_counts, pmfs, strict=True)
        ]
        experiments = ([(a[index], b[index]) for a, b in draws] for index in range(500))
        lows, highs = np.transpose(
            [Difference(tasks, (0, 1)).compute_interval(0.05) for tasks in experiments]
        )
        miss_rates += [(lows > true_delta).mean(), (highs < true_delta).mean()]
    assert max(miss_rates) < 0.05
