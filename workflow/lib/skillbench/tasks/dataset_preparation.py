"""Fetch a shared dataset, verify its hash, and select the rows and columns for the agent."""

import hashlib
from pathlib import Path

import httpx2
import polars as pl

from skillbench.errors import UserError
from skillbench.files import compute_file_digest, write_atomic
from skillbench.tasks.datasets import Dataset

MAX_DOWNLOAD_BYTES = 100_000_000


def prepare_dataset(dataset: Dataset, output_path: Path, source_directory: Path | None) -> None:
    """Write the dataset's selected columns, sorted and without incomplete rows, as a CSV file.

    The published file is read from `source_directory`, or downloaded if that is None. Raise
    `UserError` if it is unavailable or has the wrong hash. If `output_path` then has the wrong
    hash, delete it and raise `RuntimeError`.
    """
    if source_directory is None:
        origin = dataset.url
        content = _download_source(dataset)
    else:
        path = source_directory / dataset.source_name
        if not path.is_file():
            raise UserError(f"{path}: file not found. Download {dataset.url} to that path.")
        origin = str(path)
        content = path.read_bytes()
    actual_sha256 = hashlib.sha256(content).hexdigest()
    if actual_sha256 != dataset.sha256:
        raise UserError(
            f"{origin}: its SHA-256 is {actual_sha256}, expected {dataset.sha256}. "
            "The tasks need the file exactly as published."
        )
    table = pl.read_csv(content, columns=list(dataset.columns), infer_schema_length=None)
    table = table.select(dataset.columns).drop_nulls().sort(dataset.sort_by, maintain_order=True)
    write_atomic(output_path, table.write_csv())
    if compute_file_digest(output_path) != dataset.prepared_sha256:
        output_path.unlink()
        raise RuntimeError(
            f"{dataset.name}, as prepared by polars {pl.__version__}, does not match "
            f"prepared_sha256={dataset.prepared_sha256}."
        )


def _download_source(dataset: Dataset) -> bytes:
    """Return the content at `dataset.url`. Raise `UserError` if that fails or is too large."""
    content = bytearray()
    try:
        with httpx2.stream("GET", dataset.url, follow_redirects=True, timeout=60) as response:
            for chunk in response.raise_for_status().iter_bytes():
                content += chunk
                if len(content) > MAX_DOWNLOAD_BYTES:
                    raise UserError(
                        f"{dataset.url}: larger than the limit of {MAX_DOWNLOAD_BYTES:,} bytes."
                    )
    except httpx2.HTTPError as error:
        raise UserError(
            f"Could not download {dataset.url} ({str(error).splitlines()[0]}). "
            f"Save it as {dataset.source_name} in a directory and set data_dir to that directory."
        ) from None
    return bytes(content)
