"""Definitions of the datasets that tasks share and that skillbench may not redistribute."""

from pathlib import Path

from skillbench.errors import UserError, format_suggestion
from skillbench.paths import SHIPPED_DIRECTORY
from skillbench.records import Settings

DATASETS_DIRECTORY = SHIPPED_DIRECTORY / "data" / "datasets"


class Dataset(Settings):
    """A `dataset.yaml`: a CSV to download, and how to prepare it for the agent."""

    url: str
    sha256: str
    source_name: str
    """The downloaded file's name, which is also what `data_dir` is searched for."""
    name: str
    """The prepared file's name in the agent's `data/` directory."""
    columns: tuple[str, ...]
    """The columns to keep. Rows with a missing value in any of them are dropped."""
    sort_by: str
    prepared_sha256: str
    """The prepared file's hash, so that run keys can be computed before any download."""


def load_dataset(dataset_id: str) -> Dataset:
    """Return the definition of the dataset `dataset_id`. Raise `UserError` if it is unknown."""
    dataset_ids = sorted(path.parent.name for path in DATASETS_DIRECTORY.glob("*/dataset.yaml"))
    if dataset_id not in dataset_ids:
        raise UserError(
            f'unknown dataset "{dataset_id}". {format_suggestion(dataset_id, dataset_ids)}'
        )
    return Dataset.from_yaml_file(DATASETS_DIRECTORY / dataset_id / "dataset.yaml")


def get_simulated_data_path(dataset_id: str) -> Path:
    """Return the path of a simulated CSV with the prepared file's columns, for rehearsals only."""
    return DATASETS_DIRECTORY / dataset_id / "stand_in.csv"
