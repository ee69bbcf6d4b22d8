"""A run's base workspace holds the task's inputs exactly, less its credential files."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from skillbench.errors import UserError
from skillbench.tasks.inputs import create_base_workspace
from support.plans import create_test_plan

GIT = "git -c user.name=a -c user.email=a@example.org"
TASK_FILES = {"t/prompt.md": "Undo the last commit.", "t/tests/test.sh": "false"}
PRIVATE_KEY = "-----BEGIN RSA PRIVATE KEY-----\nabc"


def run_shell(script, directory):
    result = subprocess.run(["bash", "-ec", script], cwd=directory, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def create_workspace(plan):
    [assignment] = plan.tasks.values()
    create_base_workspace(assignment.inputs, assignment.task.layout, Path("base"))
    return Path("base")


def create_repository(directory):
    Path(directory).mkdir(parents=True)
    run_shell(
        "git init -q; printf '#!/bin/sh\\necho ran' > go.sh; chmod +x go.sh; ln -s go.sh link; "
        f"mkdir empty; git add .; {GIT} commit -qm first; git branch _x; git gc -q",
        directory,
    )


@pytest.mark.parametrize("is_eval", [False, True])
def test_repository_modes_and_links_are_given(write_files, is_eval):
    entry = {"prompt": "Read data/repo.", "files": ["data/repo"], "expectations": ["It did."]}
    write_files({"t/evals.json": json.dumps([entry])} if is_eval else TASK_FILES)
    create_repository("t/data/repo")
    workspace = create_workspace(create_test_plan({"tasks": ["t"]}))
    script = "git log --format=%s; git status --short; ./link; readlink link; ls -d empty"
    assert run_shell(script, workspace / "data/repo") == "first\nran\ngo.sh\nempty\n"


def test_run_key_follows_edits_but_not_git_status(write_files):
    write_files(TASK_FILES)
    create_repository("t/data/repo")
    keys = []
    for script in (
        "true",
        "touch -d 2001-01-01 go.sh; git status; chmod g+w go.sh",
        "git rm -q --cached link",
        "chmod -x go.sh",
        "ln -sf other link",
        "rmdir empty",
    ):
        run_shell(script, "t/data/repo")
        keys.append(create_test_plan({"tasks": ["t"]}).keys["t"]["no_skill"])
    assert keys[0] == keys[1] and len(set(keys)) == 5


def test_link_to_file_outside_task_gives_its_content(write_files):
    write_files(TASK_FILES | {"large.csv": "1,2", "t/data/a": ""})
    Path("t/data/large.csv").symlink_to("../../large.csv")
    path = create_workspace(create_test_plan({"tasks": ["t"]})) / "data/large.csv"
    assert (path.is_symlink(), path.read_text()) == (False, "1,2")


def test_credential_files_are_withheld_and_named(write_files):
    withheld = dict.fromkeys([".env", ".env.local", ".env.production", "prod.env", ".env~"], "k")
    withheld |= {".ssh/deploy": PRIVATE_KEY, "server.pem": PRIVATE_KEY}
    withheld[".git/config"] = "[remote]\n\turl = https://me:token@example.org/a.git"
    delivered_files = {
        ".env.example": "k",
        ".gitignore": "",
        "env": "",
        "cert.pem": "-----BEGIN CERT",
    }
    write_files(
        TASK_FILES | {f"t/data/{name}": text for name, text in (withheld | delivered_files).items()}
    )
    plan = create_test_plan({"tasks": ["t"]})
    data_directory = create_workspace(plan) / "data"
    assert {name for name in withheld | delivered_files if (data_directory / name).exists()} == set(
        delivered_files
    )
    [note] = [note for note in plan.notes if "credentials" in note]
    assert all(f"t: data/{name}" in note for name in withheld)


def test_link_to_credential_file_is_withheld(write_files):
    write_files(TASK_FILES | {".npmrc": "k", "t/data/a": ""})
    Path("t/data/settings").symlink_to("../../.npmrc")
    assert create_test_plan({"tasks": ["t"]}).tasks["t"].task.layout.withheld == ("data/settings",)


def test_credential_file_is_given_if_task_lists_it(write_files):
    files = {"t/data/.env": "k", "t/data/.npmrc": "k"}
    write_files(TASK_FILES | files | {"t/task.yaml": "credential_files: [data/.env]"})
    assert list(create_test_plan({"tasks": ["t"]}).tasks["t"].inputs) == ["data/.env"]
    write_files({"t/task.yaml": "credential_files: [.env]"})
    with pytest.raises(UserError, match=r'lists "\.env", which is not a file'):
        create_test_plan({"tasks": ["t"]})


def test_input_name_that_is_not_utf8_is_rejected(write_files):
    write_files(TASK_FILES | {os.fsdecode(b"t/data/caf\xe9"): ""})
    with pytest.raises(UserError, match="not UTF-8"):
        create_test_plan({"tasks": ["t"]})
