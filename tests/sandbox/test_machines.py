"""Run studies on other kinds of machine: a container, a long TMPDIR, and a non-Linux system."""

import shutil
import tempfile

import pytest

from skillbench.paths import SHIPPED_DIRECTORY
from support.fake_api import create_bash_call, create_script
from support.machines import create_greeting_study

# Removes the functions of Python and psutil that macOS lacks.
NON_LINUX_SITECUSTOMIZE = """\
import os, psutil
for name in ("sched_getaffinity", "sched_setaffinity", "memfd_create", "pidfd_open", "eventfd",
             "pipe2", "posix_fallocate", "posix_fadvise", "fdatasync", "getxattr", "listxattr",
             "O_PATH", "O_TMPFILE", "O_NOATIME", "copy_file_range", "splice", "unshare"):
    vars(os).pop(name, None)
del psutil.Process.cpu_affinity
psutil.LINUX = False
import shutil, tempfile
shutil._copyxattr, tempfile._O_TMPFILE_WORKS = lambda *_, **__: None, False
"""


@pytest.mark.parametrize("sandbox", ["bubblewrap", pytest.param("none", marks=pytest.mark.slow)])
def test_run_completes_with_long_temporary_directory_path(
    api, execute_run, tmp_path, monkeypatch, sandbox
):
    (directory := tmp_path / ("long é " * 20).strip()).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(directory))
    api.agent = create_script(create_bash_call("echo 1 > model.py"))
    attempt = execute_run(sandbox=sandbox).attempt
    assert (attempt.outcome, list(attempt.files)) == ("completed", ["model.py"])


@pytest.mark.slow
def test_paid_study_runs_sandboxed_end_to_end(tmp_path, api, minimal_environment, require_program):
    """`test_container.py` also runs this test inside the container."""
    require_program("bwrap")
    study = create_greeting_study(tmp_path, api, minimal_environment, reps=2)
    assert len(study.run_and_list_paid_runs("all")) == 4
    for path in ("no_skill/rep0", "no_skill/rep1", "with_skill/rep0", "with_skill/rep1"):
        attempt = study.read_result_json(f"runs/G1/{path}/run.json")["attempt"]
        assert (attempt["sandboxed"], list(attempt["files"])) == (True, ["hello.txt"])
    assert (tmp_path / "results/analysis/report.html").exists()


def create_non_linux_environment(tmp_path):
    """Return environment variables that hide bubblewrap, taskset and Linux-only functions."""
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text(NON_LINUX_SITECUSTOMIZE)
    for name in ("bash", "sh", "git", "which", "realpath", "dirname"):
        (tmp_path / "site" / name).symlink_to(shutil.which(name))
    return {"PYTHONPATH": str(tmp_path / "site"), "PATH": str(tmp_path / "site")}


@pytest.mark.slow
def test_rehearsal_runs_without_linux_features(tmp_path, api, minimal_environment):
    study = create_greeting_study(
        tmp_path / "study", api, minimal_environment, agent="rehearsal", reps=1
    )
    study.run_workflow("all", **create_non_linux_environment(tmp_path))
    for arm in ("no_skill", "with_skill"):
        attempt = study.read_result_json(f"runs/G1/{arm}/rep0/run.json")["attempt"]
        assert (attempt["outcome"], attempt["sandboxed"]) == ("completed", False)
    assert (study.directory / "results/analysis/report.html").exists()


def test_linux_specific_calls_are_confined_to_one_module_each():
    """The test above does not cover the scripts that run in the agent's environment."""
    sources = [
        *SHIPPED_DIRECTORY.glob("envs/*.py"),
        *SHIPPED_DIRECTORY.glob("workflow/lib/**/*.py"),
    ]
    for call, expected_file in (("sched_", "cpus.py"), ("bwrap", "bubblewrap.py")):
        assert {path.name for path in sources if call in path.read_text()} == {expected_file}
