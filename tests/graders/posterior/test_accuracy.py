"""The labelled submissions, sampled with their real samplers and then scored."""

import runpy
from pathlib import Path

import pytest

from skillbench.paths import SHIPPED_DIRECTORY
from skillbench.tasks.catalog import find_task_directories

accuracy = runpy.run_path(str(Path(__file__).with_name("accuracy.py")))
SUBMISSIONS_DIRECTORY = accuracy["SUBMISSIONS_DIRECTORY"]
LABELS = accuracy["load_labels"](SUBMISSIONS_DIRECTORY)
# One fast submission for each task: sound ones of unusual construction, and subtly wrong ones.
SAMPLED_NAMES = [
    "T1_hierarchical__marginal_bda",
    "T2_ordinal__normal_likelihood",
    "T3_stochastic_volatility__knots_every_ten_days",
    "T4_mixture__equal_spreads",
    "T5_horseshoe__spike_and_slab",
    "T6_varying_slopes__weeks_from_one",
    "T7_gaussian_process__random_walk_spline",
    "T8_zero_inflated__psi_as_zero_prob",
    "T9_survival__survival_potential",
    "T10_change_point__last_week_before",
    "T11_measurement_error__marginalised_error",
    "T12_item_response__reflected_ability",
]


def test_labels_cover_every_submission_and_both_outcomes_of_every_task():
    assert {path.parent.name for path in SUBMISSIONS_DIRECTORY.glob("*/model.py")} == set(LABELS)
    task_labels = {(label["task"], label["sound"]) for label in LABELS.values()}
    assert task_labels == {
        (task, sound)
        for task in find_task_directories(SHIPPED_DIRECTORY)
        for sound in (True, False)
    }
    assert [LABELS[name]["task"] for name in SAMPLED_NAMES] == list(
        find_task_directories(SHIPPED_DIRECTORY)
    )


def test_copy_submission_adds_shared_helpers_only_where_imported(tmp_path):
    blind_directory = SUBMISSIONS_DIRECTORY.with_name("blind")
    shared_helpers = (blind_directory / "helpers.py").read_bytes()
    for name in accuracy["load_labels"](blind_directory):
        accuracy["copy_submission"](blind_directory / name, tmp_path / name)
    helpers = {path.parent.name: path.read_bytes() for path in tmp_path.glob("*/helpers.py")}
    scripts = tmp_path.glob("*/model.py")
    assert set(helpers) == {path.parent.name for path in scripts if "helpers" in path.read_text()}
    assert helpers.pop("T5_horseshoe__spike_slab") != shared_helpers
    assert list(helpers.values()) == [shared_helpers] * 25


@pytest.mark.slow
@pytest.mark.ci
@pytest.mark.parametrize("name", SAMPLED_NAMES)
def test_score_matches_label_for_one_submission_of_every_task(
    name, tmp_path, require_program, monkeypatch
):
    require_program("bwrap")
    # These fits are so short that optimising their code would cost more time than it saves.
    monkeypatch.setenv("NUMBA_OPT", "1")
    score = accuracy["score_submission"](SUBMISSIONS_DIRECTORY / name, LABELS[name], tmp_path).score
    # Convergence can vary between runs, so only the correctness of the answers is asserted.
    assert score.metrics["model_produced"] >= 4, score
    assert all(answer.agrees for answer in score.answers) == LABELS[name]["sound"], score
    assert bool(score.findings) != LABELS[name]["sound"], score
