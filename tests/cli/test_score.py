"""`skillbench score` on a task with tests. `graders/posterior` covers PyMC tasks."""

from pathlib import Path

import pytest

from skillbench.cli.main import main

ARGUMENTS = ["score", "--task", "marker", "submission"]


@pytest.fixture
def marker_path(tmp_path, monkeypatch):
    """The file that the task's tests create, in a study on a machine without bubblewrap."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        "skillbench.sandbox.bubblewrap.probe_bubblewrap", lambda: "bubblewrap is not installed"
    )
    task_directory = Path("data/tasks/marker")
    (task_directory / "tests").mkdir(parents=True)
    (task_directory / "prompt.md").write_text("Do nothing.")
    (task_directory / "tests/test.sh").write_text(f"touch '{tmp_path}/ran'; test -f answer.txt\n")
    Path("submission").mkdir()
    Path("submission/answer.txt").write_text("42")
    return tmp_path / "ran"


def test_tests_run_unsandboxed_only_on_request(marker_path, capsys):
    assert main(ARGUMENTS) == 2
    assert "need a sandbox" in capsys.readouterr().err
    assert not marker_path.exists()
    assert main([*ARGUMENTS, "--sandbox", "none"]) == 0
    assert marker_path.exists()


def test_unknown_sandbox_setting_is_reported(marker_path, capsys):
    Path("config.yaml").write_text("sandbox: bwrap")
    assert main(ARGUMENTS) == 2
    assert "sandbox: must be bubblewrap or none, not 'bwrap'" in capsys.readouterr().err


def test_directory_is_tested_exactly_with_missing_inputs_added(
    write_files, capsys, require_program
):
    require_program("bwrap")
    test_script = "test -L link && test -d empty && grep -q 7 data/a && grep -q 9 data/b"
    task_files = {"prompt.md": "Go.", "tests/test.sh": test_script, "data/a": "7", "data/b": "8"}
    write_files({f"data/tasks/marker/{name}": text for name, text in task_files.items()})
    write_files({"submission/data/b": "9"})
    Path("submission/empty").mkdir()
    Path("submission/link").symlink_to("missing")
    assert main(ARGUMENTS) == 0
    assert capsys.readouterr().out.startswith("Sound")
    assert not Path("results").exists() and not Path("submission/data/a").exists()
