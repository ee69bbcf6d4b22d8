import ast
import re
import runpy
import shutil

import numpy as np
import polars as pl
import pytest
from scipy import optimize, special

from skillbench.paths import SHIPPED_DIRECTORY
from skillbench.tasks.catalog import load_task
from skillbench.tasks.dataset_preparation import prepare_dataset
from skillbench.tasks.datasets import get_simulated_data_path, load_dataset
from skillbench.tasks.task import get_natural_sort_key

TASKS_DIRECTORY = SHIPPED_DIRECTORY / "data/tasks"
TASK_IDS = sorted((path.name for path in TASKS_DIRECTORY.glob("T*")), key=get_natural_sort_key)
SCRIPTS = sorted([*TASKS_DIRECTORY.glob("*/re*.py"), *TASKS_DIRECTORY.glob("*/flawed/*.py")])
# Techniques that the skill might teach, which a prompt must not reveal to the control arm.
TECHNIQUE_TERMS = re.compile(
    r"pymc|\bpm\.|arviz|nutpie|target_accept|cent(e?red)|hierarchical|pooling|ordinal|logit|"
    r"logistic|probit|cutpoint|random walk|student.?t\b|mixture\b|dirichlet|marginali|horseshoe|"
    r"r2d2|shrink|lkj|cholesky|gaussian process|hsgp|inflated|poisson|censor|weibull|sigmoid|"
    r"latent|item response|\bprior",
    re.IGNORECASE,
)


def format_test_id(path):
    return str(path.relative_to(SHIPPED_DIRECTORY / "data"))


def test_all_twelve_shipped_tasks_are_complete():
    assert [name.split("_")[0] for name in TASK_IDS] == [f"T{n}" for n in range(1, 13)]
    for task in map(load_task, TASK_IDS):
        assert task.title != task.id
        assert task.answers
        for pattern in ("reference.py", "flawed/*.py", "reference.json", "rubric.yaml"):
            assert list(task.directory.glob(pattern)), f"{task.id} lacks {pattern}"


@pytest.mark.parametrize(
    "generator", sorted(SHIPPED_DIRECTORY.glob("data/*/*/generate.py")), ids=format_test_id
)
def test_generator_reproduces_committed_csv_files(generator, tmp_path):
    ignore = shutil.ignore_patterns("*.csv")
    output_directory = shutil.copytree(generator.parent, tmp_path / "generated", ignore=ignore)
    runpy.run_path(output_directory / "generate.py")

    def read_csv_files(directory):
        return {path.relative_to(directory): path.read_text() for path in directory.rglob("*.csv")}

    assert read_csv_files(output_directory)
    assert read_csv_files(output_directory) == read_csv_files(generator.parent)


@pytest.mark.parametrize("task_id", TASK_IDS)
def test_prompt_mentions_no_modeling_technique(task_id):
    task = load_task(task_id)
    assert not TECHNIQUE_TERMS.findall(
        " ".join([task.prompt, *task.answers, *task.answers.values()])
    )


@pytest.mark.parametrize("task_id", TASK_IDS)
def test_prompt_lists_input_files_and_columns(task_id):
    task = load_task(task_id)
    files = task.data_files | {
        load_dataset(name).name: get_simulated_data_path(name) for name in task.datasets
    }
    code_spans = set(re.findall(r"`(.+?)`", task.prompt))
    assert {name for name in code_spans if "/" in name} == {f"data/{name}" for name in files}
    for path in files.values():
        columns = set(pl.read_csv(path).columns)
        mentioned_columns = {name for name in code_spans if "/" not in name}
        assert mentioned_columns <= columns if task.datasets else mentioned_columns == columns


@pytest.mark.parametrize("script", SCRIPTS, ids=format_test_id)
def test_script_has_docstring_and_literal_seed_for_rehearsal(script):
    tree = ast.parse(script.read_text())
    assert ast.get_docstring(tree).splitlines()[0].endswith(".")
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
    sample_calls = [call for call in calls if ast.unparse(call.func) == "pm.sample"]
    assert sample_calls
    for call in sample_calls:
        assert re.search(r"random_seed=\d+[,)]", ast.unparse(call))


@pytest.mark.parametrize("script", SCRIPTS, ids=format_test_id)
def test_script_saves_every_answer(script):
    task = load_task(script.relative_to(TASKS_DIRECTORY).parts[0])
    assert [name for name in task.answers if f'"{name}"' not in script.read_text()] == []


def test_mixture_data_has_published_length_and_first_value():
    x = pl.read_csv(TASKS_DIRECTORY / "T4_mixture/data/synthetic/mixture_data.csv")["x"]
    assert (len(x), x[0]) == (500, -5.047131277126279)


def test_returns_data_spans_published_dates():
    table = pl.read_csv(TASKS_DIRECTORY / "T3_stochastic_volatility/data/sp500_returns.csv")
    assert table.shape == (750, 2)
    assert table.row(0) == ("2008-05-02", 0.0032303750170896706)
    assert table.row(-1) == ("2011-04-21", 0.005262908851541681)


def fit_ordinal_slopes(table, outcome, predictors):
    """Return the maximum likelihood log odds ratios, per standard deviation of each predictor."""
    x = table.select(predictors).to_numpy()
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    y = table[outcome].to_numpy().astype(int) - 1

    def compute_negative_log_likelihood(theta):
        cutpoints = np.r_[-50, theta[: y.max()], 50]
        eta = x @ theta[y.max() :]
        probability = special.expit(cutpoints[y + 1] - eta) - special.expit(cutpoints[y] - eta)
        return -np.log(np.maximum(probability, 1e-12)).sum()

    initial_theta = np.r_[np.linspace(-2, 1, y.max()), np.zeros(len(predictors))]
    return optimize.minimize(compute_negative_log_likelihood, initial_theta).x[y.max() :]


def test_simulated_gss_data_has_published_shape_and_effects():
    table = pl.read_csv(get_simulated_data_path("gss_2022"))
    assert tuple(table.columns) == load_dataset("gss_2022").columns
    assert len(table) == 487
    assert table["age"].is_sorted()
    assert np.linalg.matrix_rank(table.drop("satjob", "satfin").to_numpy()) == 10
    job_slopes = fit_ordinal_slopes(table, "satjob", ["hlthdep", "age", "sex"])
    assert job_slopes == pytest.approx([-0.62, 0.37, -0.13], abs=0.1)
    finance_slopes = fit_ordinal_slopes(table, "satfin", ["realrinc", "hlthdep"])
    assert finance_slopes == pytest.approx([0.63, -0.48], abs=0.15)


@pytest.mark.slow
def test_simulated_gss_data_has_published_codes_and_no_published_row(shared_directory, tmp_path):
    prepare_dataset(load_dataset("gss_2022"), tmp_path / "published.csv", shared_directory / "data")
    published = pl.read_csv(tmp_path / "published.csv")
    simulated = pl.read_csv(get_simulated_data_path("gss_2022"))
    job_slopes = fit_ordinal_slopes(published, "satjob", ["hlthdep", "age", "sex"])
    assert job_slopes == pytest.approx([-0.62, 0.37, -0.13], abs=0.01)
    assert simulated.schema == published.schema
    for column in set(published.columns) - {"age", "hours_worked"}:
        assert set(simulated[column]) == set(published[column]), column
    assert not set(simulated.rows()) & set(published.rows())
