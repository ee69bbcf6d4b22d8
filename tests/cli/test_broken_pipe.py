"""A command prints no error if the reader of its output has exited."""

import os
import subprocess
import sys

import pytest

from skillbench.cli.main import main


@pytest.mark.parametrize(
    ("arguments", "unbuffered"),
    [
        (["--help"], ""),
        (["compare", "--a", "a.json", "--aa"], ""),
        (["compare", "--a", "a.json", "--aa"], "1"),
    ],
)
def test_closed_stdout_gives_no_error_message(tmp_path, arguments, unbuffered):
    (tmp_path / "a.json").write_text('{"task": 1}')
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    with os.fdopen(write_descriptor, "wb") as pipe:
        process = subprocess.run(
            [sys.executable, "-m", "skillbench", *arguments],
            cwd=tmp_path,
            env=os.environ | {"PYTHONUNBUFFERED": unbuffered},
            stdout=pipe,
            stderr=subprocess.PIPE,
        )
    assert (process.returncode, process.stderr) == (141, b"")


def test_other_broken_pipe_is_reported(monkeypatch, capfd):
    def raise_broken_pipe(*_):
        raise BrokenPipeError("a child process exited")

    monkeypatch.setattr("skillbench.cli.compare.main", raise_broken_pipe)
    assert main(["compare"]) == 2
    assert "a child process exited" in capfd.readouterr().err
