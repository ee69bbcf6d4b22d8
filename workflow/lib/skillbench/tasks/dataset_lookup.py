"""Locate the file of a shared dataset: the published one, or its simulated substitute."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from skillbench.files import compute_file_digest
from skillbench.tasks.datasets import get_simulated_data_path, load_dataset


@dataclass(frozen=True)
class DatasetFile:
    """One version of a dataset, as the agent receives it."""

    name: str
    """Its file name in the workspace's `data/`."""
    path: Path
    sha256: str
    is_simulated: bool


@dataclass(frozen=True)
class DatasetLocator:
    """Finds a study's dataset files."""

    prepared_directory: Path
    """Where the workflow writes prepared datasets."""
    source_directory: Path | None
    """The `data_dir` setting: contains the published files. With None they are downloaded."""

    def get_published_file(self, dataset_id: str) -> DatasetFile:
        """Return the prepared file of the published data, which may not have been written yet."""
        dataset = load_dataset(dataset_id)
        path = self.prepared_directory / dataset_id / dataset.name
        return DatasetFile(dataset.name, path, dataset.prepared_sha256, is_simulated=False)

    def get_simulated_file(self, dataset_id: str) -> DatasetFile:
        """Return the simulated substitute that ships for the dataset."""
        path = get_simulated_data_path(dataset_id)
        name = load_dataset(dataset_id).name
        return DatasetFile(name, path, compute_file_digest(path), is_simulated=True)

    def get_offline_file(self, dataset_id: str) -> DatasetFile:
        """Return the published file if it needs no download, and otherwise the simulated one."""
        published = self.get_published_file(dataset_id)
        source_name = load_dataset(dataset_id).source_name
        has_source = self.source_directory and (self.source_directory / source_name).exists()
        if has_source or published.path.exists():
            return published
        return self.get_simulated_file(dataset_id)

    def fetch_published_file(
        self, dataset_id: str, output_directory: Path, candidates: Sequence[Path] = ()
    ) -> Path:
        """Return the path of the prepared file of the published data, creating it if necessary.

        If `source_directory` is None, reuse the first file with the expected hash among
        `candidates` and then the study's prepared file. Otherwise, or if none matches, write a new
        one into `output_directory`, which may require a download.
        """
        published = self.get_published_file(dataset_id)
        if self.source_directory is None:
            for path in (*candidates, published.path):
                if path.is_file() and compute_file_digest(path) == published.sha256:
                    return path
        # Imported here because it loads polars.
        from skillbench.tasks.dataset_preparation import prepare_dataset

        output_path = output_directory / published.name
        prepare_dataset(load_dataset(dataset_id), output_path, self.source_directory)
        return output_path
