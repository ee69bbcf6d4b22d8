"""Small, seeded versions of the simulations in `skillbench calibrate`."""

import json

import numpy as np
import pytest

from skillbench.cli.main import main
from skillbench.stats.calibration import (
    SimulationDesign,
    find_smallest_powered_design,
    simulate_experiments,
)
from skillbench.stats.permutation import ShiftThresholds
from skillbench.stats.scenarios import (
    SCENARIOS,
    SCREENING_SCENARIOS,
    UNOBSERVED_FAILURE_SCENARIOS,
    make_binary_task,
    make_skillsbench_scenario,
)


@pytest.mark.parametrize("scenario_name", SCENARIOS)
def test_verdict_is_calibrated_with_five_tasks_and_three_reps(scenario_name):
    result = simulate_experiments(SCENARIOS[scenario_name], SimulationDesign(5, 3), 200)
    assert result.is_calibrated, result
    if scenario_name not in UNOBSERVED_FAILURE_SCENARIOS:
        assert result.is_test_interval_calibrated, result


@pytest.mark.slow
@pytest.mark.ci
@pytest.mark.parametrize("scenario_name", ["ceiling_crash", "unequal_skew", "binary_loss"])
@pytest.mark.parametrize(
    "design",
    [
        SimulationDesign(5, 8, stop_early=True),
        SimulationDesign(20, 1),
        SimulationDesign(12, 3, sample_tasks=True, new_tasks=True),
        SimulationDesign(12, 5, adaptive_reps=True),
    ],
    ids=["stop_early", "one_rep", "new_tasks", "adaptive"],
)
def test_verdict_is_calibrated_in_other_designs(scenario_name, design):
    result = simulate_experiments(SCENARIOS[scenario_name], design, 100)
    assert result.is_calibrated, result


@pytest.mark.slow
def test_power_for_published_effect_is_80_percent_with_thirty_runs():
    result = simulate_experiments(SCENARIOS["published"], SimulationDesign(5, 3), 2000)
    assert result.helps_rate >= 0.8


@pytest.mark.slow
@pytest.mark.ci
def test_early_stopping_uses_at_most_half_of_maximum_runs():
    design = SimulationDesign(5, 8, stop_early=True)
    result = simulate_experiments(SCENARIOS["published"], design, 200)
    assert result.mean_run_count <= 40
    assert result.helps_rate > 0.98


@pytest.mark.slow
@pytest.mark.parametrize("task_counts", SCREENING_SCENARIOS, ids=str)
def test_screening_halves_run_count_and_adaptive_reps_need_little_more(task_counts):
    scenario = SCREENING_SCENARIOS[task_counts]
    unscreened, screened, adaptive = (
        count_runs_for_target_power(scenario, SimulationDesign(len(scenario), 1, **options))
        for options in ({}, {"screen": True}, {"adaptive_reps": True})
    )
    assert unscreened >= 2 * screened
    assert adaptive <= 1.25 * screened


@pytest.mark.slow
@pytest.mark.ci
def test_adaptive_reps_reach_target_power_in_sixty_runs_on_real_pass_rates():
    design = SimulationDesign(12, 5, sample_tasks=True, adaptive_reps=True)
    result = simulate_experiments(make_skillsbench_scenario(), design, 2000)
    assert result.helps_rate >= 0.8
    assert result.mean_run_count <= 60
    assert result.is_calibrated
    assert result.is_test_interval_calibrated
    assert 0.7 * result.mean_true_delta < result.mean_estimate <= result.mean_true_delta


def count_runs_for_target_power(scenario, design):
    design = find_smallest_powered_design(scenario, design, 1000)
    return simulate_experiments(scenario, design, 1000).mean_run_count


@pytest.mark.slow
@pytest.mark.ci
def test_screening_run_is_excluded_from_comparison():
    design = SimulationDesign(40, 2, screen=True)
    result = simulate_experiments([make_binary_task(0.5, 0.5)], design, 200)
    assert result.is_calibrated
    assert result.mean_run_count == pytest.approx(40 + 20 * 4, abs=3)


@pytest.mark.slow
def test_simulation_detects_uncorrected_interim_checks(monkeypatch):
    monkeypatch.setattr("skillbench.stats.inference.compute_pocock_level", lambda alpha, _: alpha)
    design = SimulationDesign(5, 12, stop_early=True)
    assert not simulate_experiments(SCENARIOS["unequal_spread"], design, 200).is_calibrated


def test_simulation_detects_interval_that_ignores_unobserved_crashes(monkeypatch):
    def compute_shift_interval(sample, scale_width, alpha):
        thresholds = ShiftThresholds(sample)
        return thresholds.compute_interval(alpha, 2 * thresholds.upper_tail)

    monkeypatch.setattr(
        "skillbench.stats.difference.compute_gaffke_interval", compute_shift_interval
    )
    result = simulate_experiments(SCENARIOS["gain_some_crash"], SimulationDesign(5, 3), 200)
    assert result.false_no_worse_rate > 0.12


def test_scenario_pmfs_sum_to_one():
    for scenario in (*SCENARIOS.values(), *SCREENING_SCENARIOS.values()):
        assert np.sum(scenario, axis=2) == pytest.approx(1)


def test_calibrate_prints_table_and_exits_1_when_miscalibrated(capsys, monkeypatch):
    arguments = ["calibrate", "--scores", "binary", "--suites", "20"]
    assert main(arguments) == 0
    assert "| binary | 5     | up to 8 reps " in capsys.readouterr().out
    monkeypatch.setattr("skillbench.stats.difference.compute_gaffke_interval", lambda *_: (1, 2))
    assert main([*arguments, "--json"]) == 1
    assert not json.loads(capsys.readouterr().out)[0]["holds"]


@pytest.mark.parametrize(
    ("flag", "value"),
    [("--suites", "0"), ("--suites", "10000000"), ("--seed", "-1"), ("--tasks", "0")],
)
def test_calibrate_rejects_out_of_range_flag(capsys, flag, value):
    assert main(["calibrate", flag, value]) == 2
    assert flag in capsys.readouterr().err
