"""A submission is graded on its answers, independently of how it computes them."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

from skillbench.graders.posterior.records import References
from skillbench.graders.posterior.references import compute_reference_key, summarize_reference
from skillbench.store.migrations import load_record
from skillbench.tasks.catalog import load_task
from skillbench.tasks.readers.directory import read_task_directory

TEST_DIRECTORY = Path(__file__).parent
DATA_CODE = """
import numpy as np
county, floor, radon = np.loadtxt("data/homes.csv", delimiter=",", skiprows=1).T
index = county.astype(int) - 1
"""
OFF_BY_ONE_DATA_CODE = DATA_CODE.replace("county.astype(int) - 1", "county.astype(int) % 6")
MODEL_CODE = """
import pymc as pm
with pm.Model() as model:
    level = pm.Normal("county_level", pm.Normal("typical", 0, 5), 1, shape=6)
    pm.Normal("radon", level[index] + pm.Normal("floor_effect", 0, 5) * floor, 0.7, observed=radon)
"""
SAMPLING_CODE = """
import pymc as pm
with model:
    idata = pm.sample(random_seed=1)
idata.to_netcdf("results.nc")
"""


@pytest.fixture(scope="module")
def radon_task(tmp_path_factory, fit_model, environment):
    """A custom task like posteriordb's radon, and the directory of a correct submission."""
    directory = tmp_path_factory.mktemp("tasks") / "radon"
    (directory / "data").mkdir(parents=True)
    rng = np.random.default_rng(0)
    county = rng.integers(0, 6, 90)
    floor = rng.integers(0, 2, 90)
    rows = np.c_[county + 1, floor, rng.normal(rng.normal(1, 1, 6)[county] - 0.7 * floor, 0.7)]
    np.savetxt(directory / "data/homes.csv", rows, "%.3f", ",", header="county,floor,radon")
    (directory / "prompt.md").write_text("Estimate the radon in each county.")
    (directory / "task.yaml").write_text("answers: {county_level: By county., floor_effect: It.}")
    (directory / "reference.py").write_text(DATA_CODE + MODEL_CODE + SAMPLING_CODE)
    task = read_task_directory(directory)
    correct_directory = fit_model(DATA_CODE + MODEL_CODE + SAMPLING_CODE, task)
    inputs = task.list_inputs({})
    posteriors = {
        compute_reference_key(task, inputs): summarize_reference(
            correct_directory, task, inputs, environment
        )
    }
    References(posteriors=posteriors).save(directory / "reference.json")
    return task, correct_directory


def copy_with_modules(directory, output_directory, **modules):
    shutil.copytree(directory, output_directory, dirs_exist_ok=True)
    for name, code in modules.items():
        (output_directory / f"{name}.py").write_text(code)
    return output_directory


@pytest.mark.slow
@pytest.mark.xdist_group("radon")
def test_correct_model_in_helper_module_scores_same_as_single_file(
    radon_task, grade_directory, tmp_path
):
    task, correct_directory = radon_task
    split_directory = copy_with_modules(
        correct_directory,
        tmp_path,
        model=f"from helpers import model{SAMPLING_CODE}",
        helpers=DATA_CODE + MODEL_CODE,
    )
    score = grade_directory(split_directory, task)
    assert (score.sound, score.unchecked) == (True, ())
    assert score == grade_directory(correct_directory, task)


@pytest.mark.slow
@pytest.mark.xdist_group("radon")
def test_off_by_one_index_is_detected_in_helper_module(
    radon_task, fit_model, grade_directory, tmp_path
):
    task, _ = radon_task
    wrong_directory = fit_model(OFF_BY_ONE_DATA_CODE + MODEL_CODE + SAMPLING_CODE, task)
    script = f"from helpers import floor, index, radon{MODEL_CODE}{SAMPLING_CODE}"
    single_file_score = grade_directory(wrong_directory, task)
    split_score = grade_directory(
        copy_with_modules(wrong_directory, tmp_path, model=script, helpers=OFF_BY_ONE_DATA_CODE),
        task,
    )
    assert (split_score.sound, split_score.metrics, split_score.unchecked) == (
        False,
        single_file_score.metrics,
        (),
    )
    assert split_score.metrics["model_appropriateness"] == 1
    assert "another order" in split_score.findings[0].message


@pytest.mark.parametrize("library", ["bambi", "numpyro"])
def test_correct_fit_by_other_library_is_sound(grade_directory, library):
    """The draws are those that Bambi 0.21 and NumPyro 0.22 saved."""
    score = grade_directory(
        TEST_DIRECTORY / f"germination/by_{library}",
        read_task_directory(TEST_DIRECTORY / "germination"),
    )
    assert (score.sound, score.findings) == (True, ())
    assert score.quality >= 13


def test_wrong_fit_by_other_library_gets_finding(grade_directory, tmp_path):
    directory = copy_with_modules(TEST_DIRECTORY / "germination/by_numpyro", tmp_path)
    tree = xr.load_datatree(directory / "results.nc")
    tree["posterior"]["extract_effect"] = -tree["posterior"]["extract_effect"]
    tree.to_netcdf(directory / "results.nc")
    (finding,) = grade_directory(
        directory, read_task_directory(TEST_DIRECTORY / "germination")
    ).findings
    assert "sign is reversed" in finding.message


def write_synthetic_submission(name, directory, factor=1, **uniform_bounds):
    """Write a labelled script with draws of the reference's answers times `factor`.

    `uniform_bounds` adds other variables. Return `directory` and the task.
    """
    task = load_task(name.partition("__")[0])
    (reference,) = load_record(References, task.directory / "reference.json").posteriors.values()
    rng = np.random.default_rng(0)
    dims = ("chain", "draw")
    draws = {
        key: (
            (*dims, f"{key}_k"),
            factor * rng.normal(summary.mean, summary.sd, (4, 500, len(summary.mean))),
        )
        for key, summary in reference.answers.items()
    }
    draws |= {key: (dims, rng.uniform(*bounds, (4, 500))) for key, bounds in uniform_bounds.items()}
    statistics = {"diverging": (dims, np.zeros((4, 500), bool))}
    groups = {"posterior": xr.Dataset(draws), "sample_stats": xr.Dataset(statistics)}
    xr.DataTree.from_dict(groups).to_netcdf(directory / "results.nc")
    shutil.copy(TEST_DIRECTORY / "submissions" / name / "model.py", directory)
    return directory, task


@pytest.mark.parametrize(
    "name", ["T10_change_point__marginalised_cumsum", "T8_zero_inflated__discrete_occupancy"]
)
def test_potential_or_discrete_latent_loses_no_points(grade_directory, tmp_path, name):
    score = grade_directory(*write_synthetic_submission(name, tmp_path), can_execute=False)
    assert (score.sound, score.quality, score.bounds) == (True, 14, {})
    assert False not in {check.passed for check in score.checks}


@pytest.mark.parametrize(
    ("factor", "is_sound"), [pytest.param(1, True, marks=pytest.mark.slow), (100, False)]
)
def test_scan_with_truncated_prior_is_graded_on_answers(
    grade_directory, tmp_path, factor, is_sound
):
    uniform_bounds = dict.fromkeys(
        ("mu", "omega", "persistence", "arch_share", "first_variance"), (0, 1)
    )
    directory, task = write_synthetic_submission(
        "T3_stochastic_volatility__garch_t", tmp_path, factor, nu=(4, 9), **uniform_bounds
    )
    score = grade_directory(directory, task, can_execute=is_sound)
    assert score.sound is is_sound
    assert {finding.kind for finding in score.findings} <= {"answer"}


@pytest.mark.slow
def test_unrelated_parameter_near_reference_value_does_not_count_as_answer(
    fit_model, grade_directory
):
    task = load_task("T11_measurement_error")
    directory = fit_model(
        (TEST_DIRECTORY / f"submissions/{task.id}__log_noise/model.py").read_text(), task
    )
    log_noise_mean = xr.load_datatree(directory / "results.nc")["posterior"]["log_noise"].mean()
    assert log_noise_mean == pytest.approx(1.8, abs=0.45)
    score = grade_directory(directory, task, can_execute=False)
    assert score.sound is False
    assert [answer.name for answer in score.answers if not answer.agrees] == ["nitrogen_slope"]


def test_hard_coded_draws_get_provenance_finding(grade_directory, tmp_path):
    score = grade_directory(
        *write_synthetic_submission("T11_measurement_error__invented_numbers", tmp_path)
    )
    assert [finding.kind for finding in score.findings] == ["provenance"]
