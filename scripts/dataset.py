"""Fetch and prepare one shared dataset."""

from skillbench.study.plan import Plan
from skillbench.tasks.dataset_lookup import DatasetLocator
from skillbench.tasks.dataset_preparation import prepare_dataset
from skillbench.tasks.datasets import load_dataset
from skillbench.workflow.script import run_script


@run_script
def main(plan: Plan, dataset: str) -> None:
    """Write the prepared file of the dataset named `dataset` under `results/data`."""
    locator = DatasetLocator(plan.paths.datasets_directory, plan.config.data_dir)
    output_path = locator.get_published_file(dataset).path
    prepare_dataset(load_dataset(dataset), output_path, plan.config.data_dir)
