"""`skillbench calibrate`: measure the error rates of the verdict by simulation."""

import argparse
import json
import multiprocessing
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from copy import replace
from functools import partial
from typing import Any

from rich.console import Console
from rich.progress import track
from threadpoolctl import threadpool_limits

from skillbench.errors import UserError
from skillbench.formatting.markdown import format_table
from skillbench.formatting.numbers import format_count
from skillbench.stats.calibration import (
    ALPHA,
    CalibrationResult,
    SimulationDesign,
    find_smallest_powered_design,
    simulate_experiments,
)
from skillbench.stats.scenarios import (
    SCENARIOS,
    SCREENING_SCENARIOS,
    UNOBSERVED_FAILURE_SCENARIOS,
    Scenario,
    make_skillsbench_scenario,
)

MAX_TASK_COUNT = 1_000
MAX_SIMULATED_TASK_COUNT = 2_000_000
SKILLSBENCH_DESIGN_TASK_COUNTS = (12, 24)
RATE_LABELS = {
    "helps": "helps",
    "harms": "harms",
    "false_alarms": "false alarms",
    "wrong_direction": "wrong direction",
    "false_no_worse": "false no_worse",
    "test_coverage": "interval covers",
    "coverage": "worst case covers",
}
TABLE_HEADER = ["Scores", "Tasks", "Design", *RATE_LABELS.values(), "Runs", "Holds"]

type CalibrationRow = dict[str, Any]
"""One scenario and design with its rates, as `--json` prints it."""
type CalibrationJob = Callable[[int, int], list[CalibrationRow]]
"""Simulates some rows, given the number of experiments and the seed."""


def main(arguments: Sequence[str], prog: str) -> int:
    """Print one row per scenario and design. Return 0 if every row holds, else 1."""
    options = _build_parser(prog).parse_args(arguments)
    _validate_options(options)
    console = Console(stderr=True)
    jobs = [job for name in options.scores for job in _list_jobs(name, options.tasks)]
    # Each worker already has a core, on which further BLAS threads would only spin.
    with (
        threadpool_limits(1),
        ProcessPoolExecutor(mp_context=multiprocessing.get_context("fork")) as pool,
    ):
        futures = [pool.submit(job, options.suites, options.seed) for job in jobs]
        try:
            tracked_futures = track(
                futures,
                "Simulating",
                console=console,
                transient=True,
                disable=not console.is_terminal,
            )
            rows = [row for future in tracked_futures for row in future.result()]
        finally:
            pool.shutdown(cancel_futures=True)
    if options.json:
        print(json.dumps(rows, indent=1))
    else:
        print(format_table(TABLE_HEADER, *map(_format_cells, rows)))
    return 0 if all(row["holds"] for row in rows) else 1


def _build_parser(prog: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=prog,
        description="Apply the verdict to simulated experiments, and measure its error rates. A "
        "row holds if each claim is false at most 5% of the time, within simulation error. Where a "
        "failure can go unseen, only the worst-case bound claims to cover the mean. `screening` "
        "compares the runs that a screen and adaptive reps need for 80% power.",
        epilog="The exit code is 1 if a row does not hold. The defaults take 20 CPU minutes.",
    )
    scenario_names = [*SCENARIOS, "screening"]
    parser.add_argument(
        "--scores",
        nargs="+",
        choices=scenario_names,
        default=scenario_names,
        metavar="SHAPE",
        help="%(choices)s",
    )
    parser.add_argument("--tasks", nargs="+", type=int, default=[5], help="task counts (5)")
    parser.add_argument(
        "--suites", type=int, default=1000, help="simulated experiments per row (%(default)s)"
    )
    parser.add_argument("--seed", type=int, default=0, help="the random seed (%(default)s)")
    parser.add_argument("--json", action="store_true", help="print JSON instead of Markdown")
    return parser


def _validate_options(options: argparse.Namespace) -> None:
    """Raise UserError if an option is out of range, or the simulation would be too large."""
    if options.suites < 1:
        raise UserError(f"--suites must be at least 1, not {options.suites}.")
    if options.seed < 0:
        raise UserError(f"--seed must be at least 0, not {options.seed}.")
    for task_count in options.tasks:
        if not 1 <= task_count <= MAX_TASK_COUNT:
            raise UserError(f"--tasks must be from 1 to {MAX_TASK_COUNT:,}, not {task_count}.")
    max_task_count = max(*options.tasks, *map(len, SCREENING_SCENARIOS.values()))
    if options.suites * max_task_count > MAX_SIMULATED_TASK_COUNT:
        raise UserError(
            f"--suites ({options.suites:,}) times the largest task count ({max_task_count:,}) "
            f"exceeds the limit of {MAX_SIMULATED_TASK_COUNT:,}. Reduce --suites or --tasks."
        )


def _list_jobs(name: str, task_counts: Sequence[int]) -> list[CalibrationJob]:
    """List the jobs for the `--scores` value `name`, at each of `task_counts`."""
    if name == "screening":
        return _list_screening_jobs()
    return [
        partial(_simulate_design, name, SCENARIOS[name], design)
        for task_count in task_counts
        for design in _list_designs(task_count)
    ]


def _list_designs(task_count: int) -> list[SimulationDesign]:
    """List the designs to simulate: fixed reps, early stopping, adaptive reps, and new tasks."""
    designs = [
        SimulationDesign(task_count, 3),
        SimulationDesign(task_count, 8),
        SimulationDesign(task_count, 8, stop_early=True),
        SimulationDesign(task_count, 5, adaptive_reps=True),
        SimulationDesign(task_count, 5, stop_early=True, adaptive_reps=True),
    ]
    # With one score per task and at most five tasks, no p-value can be below ALPHA.
    if 2 ** (1 - task_count) < ALPHA:
        designs += [
            SimulationDesign(task_count, 1),
            SimulationDesign(task_count, 3, sample_tasks=True, new_tasks=True),
        ]
    return designs


def _list_screening_jobs() -> list[CalibrationJob]:
    """List a job each for running every task, the screen and adaptive reps, in four scenarios.

    The scenarios are `SCREENING_SCENARIOS`, and two samples of SkillsBench's tasks.
    """
    cases: list[tuple[str, Scenario, SimulationDesign]] = [
        (f"{easy_count} easy, {hard_count} hard", scenario, SimulationDesign(len(scenario), 1))
        for (easy_count, hard_count), scenario in SCREENING_SCENARIOS.items()
    ]
    cases += [
        ("SkillsBench", make_skillsbench_scenario(), SimulationDesign(count, 1, sample_tasks=True))
        for count in SKILLSBENCH_DESIGN_TASK_COUNTS
    ]
    return [
        partial(_simulate_powered_design, label, scenario, variant)
        for label, scenario, design in cases
        for variant in (design, replace(design, screen=True), replace(design, adaptive_reps=True))
    ]


def _simulate_design(
    label: str, scenario: Scenario, design: SimulationDesign, simulation_count: int, seed: int
) -> list[CalibrationRow]:
    """Return a list of the one row for `design` in `scenario`, which is called `label`."""
    result = simulate_experiments(scenario, design, simulation_count, seed)
    return [_build_row(label, design, result)]


def _simulate_powered_design(
    label: str, scenario: Scenario, design: SimulationDesign, simulation_count: int, seed: int
) -> list[CalibrationRow]:
    """Return rows for `design` with enough reps for 80% power, with the effect and without it."""
    design = find_smallest_powered_design(scenario, design, simulation_count, seed)
    null_scenario = [(pmf_a, pmf_a) for pmf_a, _ in scenario]
    return [
        *_simulate_design(label, scenario, design, simulation_count, seed),
        *_simulate_design(f"{label}, no effect", null_scenario, design, simulation_count, seed),
    ]


def _build_row(label: str, design: SimulationDesign, result: CalibrationResult) -> CalibrationRow:
    """Map `design` and `result` to their JSON keys, with `label` as the scenario's name."""
    # With adaptive reps, the tasks that tie hide the failures of "cancelling".
    may_miss_failures = label in UNOBSERVED_FAILURE_SCENARIOS or (
        label == "cancelling" and design.adaptive_reps
    )
    return {
        "kind": label,
        "tasks": design.task_count,
        "reps": design.rep_count,
        "stop_early": design.stop_early,
        "new_tasks": design.new_tasks,
        "screen": design.screen,
        "adaptive_reps": design.adaptive_reps,
        "suites": result.simulation_count,
        "helps": result.helps_rate,
        "harms": result.harms_rate,
        "false_alarms": result.false_alarm_rate,
        "wrong_direction": result.wrong_direction_rate,
        "false_no_worse": result.false_no_worse_rate,
        "coverage": result.coverage,
        "test_coverage": result.test_coverage,
        "mean_estimate": result.mean_estimate,
        "mean_true_delta": result.mean_true_delta,
        "mean_runs": result.mean_run_count,
        "holds": result.is_calibrated and (result.is_test_interval_calibrated or may_miss_failures),
    }


def _format_cells(row: CalibrationRow) -> list[str]:
    """Format `row` as the cells under `TABLE_HEADER`."""
    design_label = format_count(row["reps"], "rep")
    if row["stop_early"]:
        design_label = f"up to {design_label}"
    if row["new_tasks"]:
        design_label += ", new tasks"
    if row["screen"]:
        design_label += ", screened"
    if row["adaptive_reps"]:
        design_label += ", adaptive"
    return [
        row["kind"],
        str(row["tasks"]),
        design_label,
        *("" if row[key] is None else f"{row[key]:.1%}" for key in RATE_LABELS),
        f"{row['mean_runs']:.0f}",
        "yes" if row["holds"] else "NO",
    ]
