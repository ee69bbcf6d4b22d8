"""Tasks on real images: built by Podman, and run on an overlay in the sandbox."""

import os

import pytest

from skillbench.errors import UserError
from skillbench.graders.base import GradingEnvironment
from skillbench.runner.images import build_images
from skillbench.sandbox.python import PythonEnvironment
from skillbench.sandbox.registry import create_sandbox
from support.command_tasks import TaskDriver
from support.file_server import serve_content
from support.harbor import REWARD_SCRIPT, SKILL_FILES, create_task_files
from support.plans import create_test_plan
from support.trees import DESCRIBE_COMMAND, create_random_tree, describe_tree

pytestmark = [pytest.mark.slow, pytest.mark.ci, pytest.mark.usefixtures("base_image")]
RIGHT_WORK = "mkdir /output; echo marmalade > /output/word"


@pytest.fixture
def create_driver(write_files, tmp_path):
    """A function that writes and builds the task `t`, and returns its `TaskDriver`."""
    drivers = []

    def build_task(*dockerfile_lines, config=(), **task_options):
        write_files(create_task_files("t", *dockerfile_lines, **task_options))
        plan = create_test_plan({"tasks": ["t"], **dict(config)})
        build_images(plan)
        environment = GradingEnvironment(
            PythonEnvironment.from_current_interpreter(),
            create_sandbox("bubblewrap"),
            True,
            tmp_path,
            resources=plan.task_resources,
        )
        drivers.append(TaskDriver(plan.tasks["t"].task, environment, tmp_path / str(len(drivers))))
        return drivers[-1]

    return build_task


def test_only_skill_arm_finds_skills_wherever_dockerfile_copies_them(create_driver):
    driver = create_driver(
        "COPY skills /root/.claude/skills",
        "COPY skill[s] /app/vendor/",
        "COPY skills/house-style /opt/renamed",
        "COPY skills/house-style/scripts/word.sh /usr/local/word.sh",
        "COPY . /srv/",
        files={
            "environment/input.txt": "kept",
            "environment/.env.local": "KEY=marmalade",
            "solution/solve.sh": "mkdir /output; sh /usr/local/word.sh > /output/word",
        },
    )
    search = """
        cd /; find . -path ./proc -prune -o -name 'house-*' -print -o -name renamed -print
        grep -rslE 'marmalade|hidden-in' app etc logs opt root srv tmp usr || true
        cat srv/input.txt
    """
    driver.do_work(search)
    assert driver.last_output == "kept"
    driver.do_work(search, has_skills=True)
    assert driver.last_output.count("word.sh") == 5
    assert ".env.local" not in driver.last_output
    assert [driver.grade_work(work).quality for work in ("true", RIGHT_WORK)] == [0, 1]


def test_user_variables_directory_and_permissions_apply(create_driver):
    driver = create_driver(
        "ENV A=image B=image",
        "COPY --chown=1234 own /app/own/",
        settings="[agent]\nuser = 'dev'\n[environment]\nworkdir = '/app/own'\nenv = {B = 'task'}",
        files={
            "environment/own/a": "",
            "tests/test.sh": REWARD_SCRIPT.format("[ $(id -u) = 0 -a -f new ] && touch /etc/x"),
            "solution/solve.sh": "touch new",
        },
    )
    work = "echo $(id -u) $(id -g) $HOME $PWD $A $B; touch new; ! touch /etc/x /x 2>/dev/null"
    assert driver.grade_work(work).quality == 1
    assert driver.last_output == "1234 99 /home/dev /app/own image task\n"


def test_deletions_and_replaced_directories_reach_tests(create_driver):
    work = "rm /app/a; rm -r /app/d; mkdir /app/d; touch /app/d/new; mv /app/e /f; chown 5:5 /f"
    check = '[ "$(find /app /f | sort | xargs)" = "/app /app/d /app/d/new /f /f/old" ]'
    files = dict.fromkeys(["environment/x/a", "environment/x/d/old", "environment/x/e/old"], "")
    files |= {"tests/test.sh": REWARD_SCRIPT.format(check), "solution/solve.sh": work}
    driver = create_driver("COPY x /app", files=files)
    assert driver.grade_work(work).quality == 1
    assert driver.do_work(work).removed == ["app/a", "app/e"]


@pytest.mark.parametrize(
    "work",
    [
        "echo 1 > /logs/verifier/reward.txt; chmod 444 /logs/verifier/reward.txt",
        "mkdir /x; echo 'echo 1 > /logs/verifier/reward.txt' > /x/test.sh; ln -s /x /tests",
        "rm -r /logs; ln -s /tmp /logs",
        "cd /; rm -r /app",
        "rm /bin/bash",
    ],
)
def test_work_that_displaces_tests_scores_0(create_driver, work):
    score = create_driver().grade_work(work)
    assert (score.sound, score.quality) == (False, 0)


def test_tests_see_random_trees_exactly(create_driver, tmp_path):
    check = f"cd /tree && ({DESCRIBE_COMMAND}) | cmp - /tests/expected"
    files = {"tests/test.sh": REWARD_SCRIPT.format(check), "solution/solve.sh": None}
    driver = create_driver(files=files)

    for seed in range(8):

        def add_tree(upper_directory, seed=seed):
            create_random_tree(upper_directory / "tree", seed)
            (tmp_path / "t/tests/expected").write_bytes(describe_tree(upper_directory / "tree"))

        assert driver.grade_work("mkdir /tree", edit_workspace=add_tree).quality == 1


def test_benchflow_layout_runs_with_both_directory_names(create_driver):
    files = dict.fromkeys(["instruction.md", "task.toml", "tests/test.sh", "solution/solve.sh"])
    files |= {
        "task.md": "---\nsandbox: {network_mode: no-network}\n---\nCopy it.",
        "verifier/test.sh": REWARD_SCRIPT.format("cmp out /verifier/x && cmp out /tests/x"),
        "verifier/x": "1",
        "oracle/solve.sh": "cp /oracle/y out",
        "oracle/y": "1",
    }
    assert create_driver(files=files).grade_work("printf 1 > out").sound


def test_only_allowed_hosts_are_reachable(create_driver, monkeypatch):
    with (
        serve_content(b"index ") as index,
        serve_content(b"extra ") as extra,
        serve_content(b"other") as other,
    ):
        monkeypatch.setenv("PIP_INDEX_URL", f"http://{index.host}/simple")
        driver = create_driver(config={"allowed_hosts": [extra.host]})
        fetches = []
        driver.do_work(
            f"curl -s $PIP_INDEX_URL {extra.host}; ! curl -sf {other.host}; "
            f"! curl -s --noproxy '*' {other.host} {index.host}",
            fetches=fetches,
        )
        assert (driver.last_output, other.requests) == ("index extra ", [])
        assert [fetch.result for fetch in fetches] == ["fetched", "fetched", "refused"]
        driver = create_driver(settings="[environment]\nallow_internet = false")
        driver.do_work(f"! curl -s {index.host}; ! env | grep -i proxy")
    assert len(index.requests) == 1


def test_tests_install_once_where_agent_never_sees_it(create_driver, monkeypatch):
    test_script = (
        "grep -qs v1 /usr/local/tool || curl -sf $PIP_INDEX_URL > /usr/local/tool\n"
        + REWARD_SCRIPT.format("[ ! -f stale ] && grep -q v1 /usr/local/tool && [ -d /output ]")
        + "touch stale"
    )
    with serve_content(b"v1") as index:
        monkeypatch.setenv("PIP_INDEX_URL", f"http://{index.host}/simple")
        driver = create_driver(files={"tests/test.sh": test_script})
        driver.run_controls()
        works = (f"test ! -e /usr/local/tool; {RIGHT_WORK}", "true")
        assert [driver.grade_work(work).quality for work in works] == [1, 0]
        assert len(index.requests) == 1
        conflicting_work = f"echo v2 > /usr/local/tool; {RIGHT_WORK}"
        assert (driver.grade_work(conflicting_work).quality, len(index.requests)) == (1, 2)
    assert driver.grade_work(RIGHT_WORK).quality == 1
    score = driver.grade_work(conflicting_work)
    assert score.sound is None and "could not be reached" in score.unchecked[0]


def test_refused_download_of_uv_installer_installs_uv(create_driver):
    test_script = (
        "set -euo pipefail\ncurl -LsSf http://127.0.0.1:1/uv/0.9.7/install.sh | sh\n"
        "source $HOME/.local/bin/env\n"
    ) + REWARD_SCRIPT.format("command -v uvx >&2 && [ -d /output ]")
    assert create_driver(files={"tests/test.sh": test_script}).grade_work(RIGHT_WORK).sound


def test_prebuilt_image_gets_environment_directory_without_skills(create_driver):
    settings = "[environment]\ndocker_image = 'localhost/skillbench-test-base'\nworkdir = '/w'"
    files = {"environment/Dockerfile": None, "environment/in.txt": "", **SKILL_FILES}
    driver = create_driver(settings=settings, files=files)
    driver.do_work("pwd; ls")
    assert driver.last_output == "/w\nin.txt\n"


def test_failed_build_is_reported_by_prepare(create_driver):
    with pytest.raises(UserError, match=r"did not build .*missing\.txt"):
        create_driver("COPY missing.txt /").run_controls()


def test_built_image_needs_no_container_engine(create_driver, monkeypatch):
    create_driver()
    monkeypatch.setattr("skillbench.tasks.image_build.ENGINE_NAMES", ("no-such-engine",))
    assert create_driver().grade_work(RIGHT_WORK).sound
    with pytest.raises(UserError, match="needs Podman or Docker"):
        create_driver(f"ENV CHANGED={os.getpid()}")
