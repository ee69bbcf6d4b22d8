"""An atomic write that fails leaves the previous content."""

import pytest

from skillbench.files import write_atomic


def test_write_atomic_keeps_previous_content_when_disk_is_full(tmp_path, monkeypatch):
    def raise_disk_full(_):
        raise OSError(28, "No space left on device")

    write_atomic(tmp_path / "record", "old")
    monkeypatch.setattr("os.fsync", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        write_atomic(tmp_path / "record", "new")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
