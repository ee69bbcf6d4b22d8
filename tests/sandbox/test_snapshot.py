"""Storing a workspace's exact state, and restoring it."""

import io
import os
import tarfile

import pytest

from skillbench.errors import UserError
from skillbench.files import compute_file_digest
from skillbench.sandbox import snapshot
from skillbench.sandbox.snapshot import STATE_FILE, restore_snapshot, save_snapshot
from support.trees import create_random_tree, describe_tree

SECRET = b"sk-ant-dummy-secret"


@pytest.fixture
def workspace(tmp_path):
    for name in ("workspace", "restored"):
        (tmp_path / name).mkdir()
    return tmp_path / "workspace"


@pytest.mark.parametrize("seed", range(25))
def test_restored_random_tree_equals_original(workspace, tmp_path, monkeypatch, seed):
    # So that some contents are in the archive, and some beside it.
    monkeypatch.setattr(snapshot, "MAX_FILES", 4)
    create_random_tree(workspace, seed)
    expected_description = describe_tree(workspace)
    changes = save_snapshot(workspace, tmp_path / "snapshot", {}, [SECRET])
    restore_snapshot(tmp_path / "snapshot", {}, tmp_path / "restored")
    assert changes.not_collected == {}
    assert describe_tree(tmp_path / "restored") == expected_description == describe_tree(workspace)


def test_no_content_is_stored_twice(workspace, tmp_path):
    source = tmp_path / "input"
    for path in (source, workspace / "input"):
        path.write_bytes(b"i" * 100_000)
    (workspace / "output").write_bytes(b"o" * 100_000)
    digests = {"input": compute_file_digest(source), "deleted": ""}
    changes = save_snapshot(workspace, tmp_path / "snapshot", digests)
    assert (list(changes.files), changes.removed) == (["output"], ["deleted"])
    assert (tmp_path / "snapshot" / STATE_FILE).stat().st_size < 20_000
    restore_snapshot(tmp_path / "snapshot", {"input": source}, tmp_path / "restored")
    assert describe_tree(tmp_path / "restored") == describe_tree(workspace)


def test_credential_is_stored_nowhere(workspace, tmp_path):
    (workspace / ".git").mkdir()
    (workspace / ".git/config").write_bytes(SECRET)
    (workspace / "a").write_bytes(b"key=" + SECRET)
    (workspace / "b").hardlink_to(workspace / "a")
    (workspace / "link").symlink_to(SECRET.decode())
    (workspace / SECRET.decode()).touch()
    (workspace / "kept").touch()
    changes = save_snapshot(workspace, tmp_path / "snapshot", {}, [SECRET])
    assert (len(changes.not_collected), list(changes.files)) == (5, ["kept"])
    assert SECRET not in (tmp_path / "snapshot" / STATE_FILE).read_bytes() + str(changes).encode()


@pytest.mark.parametrize(
    ("limit_name", "limit"),
    [("MAX_ENTRY_COUNT", 1), ("MAX_TOTAL_BYTES", 5), ("MAX_PATH_BYTES", 3)],
)
def test_entry_past_limit_is_named(workspace, tmp_path, monkeypatch, limit_name, limit):
    monkeypatch.setattr(snapshot, limit_name, limit)
    for name in ("a", "longer"):
        (workspace / name).write_text("123")
    changes = save_snapshot(workspace, tmp_path / "snapshot", {})
    assert (list(changes.files), list(changes.not_collected)) == (["a"], ["longer"])


def test_extended_attribute_is_restored(workspace, tmp_path):
    (workspace / "a").touch()
    try:
        os.setxattr(workspace / "a", "user.tag", b"\xff\0x")
    except OSError:
        pytest.skip("the file system has no extended attributes")
    save_snapshot(workspace, tmp_path / "snapshot", {})
    restore_snapshot(tmp_path / "snapshot", {}, tmp_path / "restored")
    assert os.getxattr(tmp_path / "restored/a", "user.tag") == b"\xff\0x"


@pytest.mark.parametrize("name", ["../escaped", "link/escaped", "link", "{root}/escaped"])
def test_restore_writes_nothing_outside_workspace(workspace, tmp_path, name):
    link = tarfile.TarInfo("link")
    link.type = tarfile.SYMTYPE
    link.linkname = str(tmp_path / "escaped" if name == "link" else tmp_path)
    with tarfile.open(workspace / STATE_FILE, "w") as archive:
        archive.addfile(link)
        archive.addfile(tarfile.TarInfo(name.format(root=tmp_path)), io.BytesIO())
    with pytest.raises((UserError, FileExistsError)):
        restore_snapshot(workspace, {}, tmp_path / "restored")
    assert not (tmp_path / "escaped").exists()
