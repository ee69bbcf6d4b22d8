import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from skillbench.errors import UserError
from skillbench.tasks.dataset_preparation import prepare_dataset
from skillbench.tasks.datasets import Dataset, load_dataset

SOURCE_CSV = b"id,b,a\n1,5.0,2\n2,,1\n3,6.0,1\n4,7.0,2\n"
PREPARED_CSV = b"a,b\n1,6.0\n2,5.0\n2,7.0\n"


@pytest.fixture
def dataset(tmp_path):
    (tmp_path / "raw.csv").write_bytes(SOURCE_CSV)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield Dataset(
            url=f"http://127.0.0.1:{server.server_port}/raw.csv",
            sha256=hashlib.sha256(SOURCE_CSV).hexdigest(),
            source_name="raw.csv",
            name="clean.csv",
            columns=("a", "b"),
            sort_by="a",
            prepared_sha256=hashlib.sha256(PREPARED_CSV).hexdigest(),
        )
        server.shutdown()


def test_prepare_dataset_downloads_filters_and_sorts_rows(dataset, tmp_path):
    prepare_dataset(dataset, tmp_path / "clean.csv", None)
    assert (tmp_path / "clean.csv").read_bytes() == PREPARED_CSV


def test_prepare_dataset_rejects_modified_or_missing_source(dataset, tmp_path):
    (tmp_path / "raw.csv").write_bytes(SOURCE_CSV + b"5,1,1\n")
    for source_directory in (None, tmp_path):
        with pytest.raises(UserError, match="its SHA-256 is"):
            prepare_dataset(dataset, tmp_path / "clean.csv", source_directory)
    (tmp_path / "raw.csv").unlink()
    with pytest.raises(UserError, match=r"Could not download.*404.*set data_dir"):
        prepare_dataset(dataset, tmp_path / "clean.csv", None)
    assert not (tmp_path / "clean.csv").exists()


@pytest.mark.slow
def test_published_gss_dataset_has_487_complete_rows(shared_directory, tmp_path):
    prepare_dataset(load_dataset("gss_2022"), tmp_path / "clean.csv", shared_directory / "data")
    assert len((tmp_path / "clean.csv").read_text().splitlines()) == 488
