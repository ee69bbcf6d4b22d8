import pytest

from skillbench.report import pictures
from skillbench.report.pictures import PictureStore


@pytest.fixture
def add_files(tmp_path):
    """A function that writes one run's files, and adds them to the test's one store."""
    store = PictureStore()

    def add_files(contents):
        for name, content in contents.items():
            (tmp_path / "files" / name).write_bytes(content)
        return store.add_pictures(tmp_path / "files", [*contents, "absent.png"])

    (tmp_path / "files").mkdir()
    return add_files


def test_add_pictures_omits_other_files_large_ones_and_those_outside_directory(add_files):
    large_content = b"x" * (pictures.MAX_PICTURE_BYTES + 1)
    files = {"a.txt": b"a", "b.png": large_content, "../c.png": b"c", "d.gif": b"", "e.JPG": b"e"}
    assert add_files(files) == {"e.JPG": 0}


def test_add_pictures_limits_count_in_one_run(add_files):
    files = {f"{index}.png": b"x" for index in range(20)}
    assert len(add_files(files)) == pictures.MAX_RUN_PICTURE_COUNT


def test_add_pictures_limits_total_size_and_stores_duplicate_once(add_files):
    contents = [bytes([index]) * pictures.MAX_PICTURE_BYTES for index in (*range(7), 2)]
    indices = [add_files({"a.png": content}).get("a.png") for content in contents]
    assert indices == [0, 1, 2, 3, 4, 5, None, 2]
