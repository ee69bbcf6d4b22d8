"""Archiving of `scores.json` in the store."""

import json
import tarfile
from pathlib import Path

import pytest

from skillbench.study.paths import StudyPaths
from skillbench.workflow.recorded import archive_scores

FORMAT_1_STUDY = Path(__file__).parents[1] / "store/format1/study.tar.xz"
# The name under which release 0.2.0 archives that study's scores.
ARCHIVE_PATH = "results/store/claude/scores/54e8ac1774c0361085e2.json"


@pytest.fixture
def paths(tmp_path):
    """The paths of a study that has only a scores.json of format 1."""
    with tarfile.open(FORMAT_1_STUDY) as archive:
        members = [member for member in archive if member.name.endswith("scores/scores.json")]
        archive.extractall(tmp_path, members, filter="data")
    return StudyPaths(tmp_path)


def read_archives(paths):
    return {path: path.read_bytes() for path in paths.stores_directory.glob("*/scores/*")}


def test_archive_scores_copies_format_1_file_once_without_migrating_it(paths):
    content = paths.scores_file.read_bytes()
    scores = json.loads(content)
    assert scores["format_version"] == 1
    assert [archive_scores(paths), archive_scores(paths)] == [scores["spent_usd"]] * 2
    assert read_archives(paths) == {paths.root / ARCHIVE_PATH: content}


def test_archive_scores_does_not_duplicate_archive_of_earlier_release(paths):
    archive_path = paths.root / ARCHIVE_PATH
    archive_path.parent.mkdir(parents=True)
    paths.scores_file.copy(archive_path)
    mtime_ns = archive_path.stat().st_mtime_ns
    archive_scores(paths)
    assert list(read_archives(paths)) == [archive_path]
    assert archive_path.stat().st_mtime_ns == mtime_ns
