"""Reading Harbor's tasks, in both layouts, and planning a study of their own skills."""

from pathlib import Path

import pytest

from skillbench.cli import init, tasks
from skillbench.errors import UserError
from skillbench.tasks.readers.base import ReadContext
from skillbench.tasks.readers.registry import read_tasks
from support.fake_api import SKILL_TEXT
from support.harbor import SKILL_FILES, create_task_files
from support.plans import create_test_plan

OFFLINE = "[environment]\nallow_internet = false\n"
TASK_TOML = """\
[agent]
timeout_sec = 900
user = 1234
[verifier]
timeout_sec = 30
network_mode = "no-network"
env = {LEVEL = "${HOME:-3}"}
[solution.env]
HINT = "x"
[environment]
cpus = 1.5
memory = "4G"
storage_mb = 100
workdir = "/srv"
env = {MODE = "fast"}
"""
TASK_DOCUMENT = """\
---
agent: {timeout_sec: 900, user: 1234}
verifier: {timeout_sec: 30, network_mode: no-network, env: {LEVEL: "${HOME:-3}"}}
oracle: {env: {HINT: x}}
sandbox: {cpus: 1.5, memory_mb: 4096, storage_mb: 100, workdir: /srv, env: {MODE: fast}}
---
Notes for maintainers.

## prompt

Do it.

## Details
Well.

## user-persona
Terse.
"""


def read_task(path):
    [task] = read_tasks(Path(path), ReadContext(Path("cache")))
    return task


def convert_to_benchflow(name):
    for old_name, new_name in (("tests", "verifier"), ("solution", "oracle")):
        Path(name, old_name).rename(Path(name, new_name))


@pytest.mark.parametrize("save_text", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_both_layouts_give_same_task(write_files, save_text):
    prompt = "<!-- BENCHMARK canary GUID 1 -->\n# canary\n\nDo it.\n\n## Details\nWell.\n"
    files = {"instruction.md": save_text(prompt)}
    write_files(create_task_files("a", settings=save_text(TASK_TOML), files=files))
    files = {"instruction.md": None, "task.toml": None, "task.md": save_text(TASK_DOCUMENT)}
    write_files(create_task_files("b", files=files))
    convert_to_benchflow("b")
    for task in map(read_task, "ab"):
        environment = task.environment
        assert (task.prompt, task.test_seconds) == ("Do it.\n\n## Details\nWell.", 30)
        assert task.test_script.is_file() and task.solution_script.is_file()
        assert (environment.timeout_seconds, environment.working_directory) == (900, "/srv")
        assert (environment.cpus, environment.memory_mb, environment.disk_mb) == (2, 4096, 100)
        assert (environment.agent.user, environment.tests.user) == ("1234", None)
        assert (environment.agent.has_network, environment.tests.has_network) == (True, False)
        assert environment.agent.variables == {"MODE": "fast"}
        assert environment.solution.variables == {"MODE": "fast", "HINT": "x"}
        assert environment.tests.variables == {"MODE": "fast", "LEVEL": "3"}


@pytest.mark.parametrize(
    ("files", "expected_reason"),
    [
        ({"task.toml": "[environment]\ngpus = 1"}, "a GPU"),
        ({"task.toml": "[[environment.mcp_servers]]\nname = 'a'"}, "MCP servers"),
        ({"task.toml": "[[steps]]\nname = 'a'", "instruction.md": None}, "several steps"),
        ({"task.toml": "[verifier]\nenvironment_mode = 'separate'"}, "a separate container"),
        ({"task.toml": "[verifier.env]\nKEY = '${HOME}'"}, "this machine's $HOME"),
        (
            {"environment/docker-compose.yaml": "services: {main: {}, db: {image: x}}"},
            "several services (main, db)",
        ),
        (
            {"environment/docker-compose.yaml": "services: {main: {environment: [TOKEN]}}"},
            "this machine's $TOKEN",
        ),
        (dict.fromkeys(SKILL_FILES), "no skills of its own"),
    ],
)
def test_unsupported_task_is_named_and_others_remain(write_files, files, expected_reason):
    write_files(create_task_files("set/a", settings=OFFLINE))
    write_files(create_task_files("set/b", files=files))
    plan = create_test_plan({"tasks": ["set"]})
    assert (list(plan.tasks), list(plan.omitted)) == (["a"], ["b"])
    assert any(note.startswith("Left out b") and expected_reason in note for note in plan.notes)


@pytest.mark.parametrize(
    ("files", "expected_error"),
    [
        ({"task.toml": "[agent"}, r"task\.toml: Expected"),
        ({"task.toml": "[environment]\nmemory = 'much'"}, r"task\.toml: environment\.memory"),
        ({"task.md": "---\na: [\n---\nDo."}, r"task\.md: while parsing"),
        ({"instruction.md": "\n"}, "has no prompt"),
        ({"tests/test.sh": None}, r"neither tests/test\.sh nor verifier/test\.sh"),
    ],
)
def test_invalid_task_is_rejected_unless_excluded(write_files, files, expected_error):
    write_files(create_task_files("set/a", settings=OFFLINE))
    write_files(create_task_files("set/b", files=files))
    with pytest.raises(UserError, match=expected_error):
        create_test_plan({"tasks": ["set"]})
    assert list(create_test_plan({"tasks": ["set"], "exclude_tasks": "b"}).omitted) == ["b"]


def test_task_without_dockerfile_has_files_and_no_image(write_files):
    files = {"environment/Dockerfile": None, "environment/in.csv": "1", "environment/.env": "k"}
    write_files(create_task_files("a", files=files))
    task = read_task("a")
    assert (task.image, task.has_network) == (None, False)
    assert (list(task.list_inputs({})), task.layout.withheld) == (["in.csv"], (".env",))


def test_editing_task_skill_changes_only_run_key_of_its_arm(write_files):
    write_files(create_task_files("set/a", settings=OFFLINE))
    write_files(create_task_files("set/b", settings=OFFLINE))
    plan = create_test_plan({"tasks": ["set"]})
    assert [skill.name for skill in plan.get_arm("a", "with_skill").skills] == ["house-style"]
    assert (plan.get_arm("a", "no_skill").skills, plan.has_skill_tool) == ((), True)
    write_files({"set/a/environment/skills/house-style/notes.md": "More."})
    new_keys = create_test_plan({"tasks": ["set"]}).keys
    assert [
        (task, arm)
        for task in "ab"
        for arm in plan.arms
        if new_keys[task][arm] != plan.keys[task][arm]
    ] == [("a", "with_skill")]


def test_skill_setting_replaces_task_skills(write_files):
    write_files(create_task_files("a", settings=OFFLINE) | {"mine/SKILL.md": SKILL_TEXT})
    arm = create_test_plan({"tasks": ["a"], "skill": "mine"}).get_arm("a", "with_skill")
    assert ([skill.text for skill in arm.skills], arm.has_task_skills) == ([SKILL_TEXT], False)


@pytest.mark.parametrize("path", ["bench", "bench/tasks", "bench/tasks/a"])
def test_init_and_tasks_accept_task_or_set(write_files, capsys, monkeypatch, path):
    write_files(create_task_files("bench/tasks/a", settings=OFFLINE))
    init.main(["study", "--skill", path], "init")
    monkeypatch.chdir("study")
    tasks.main(["a"], "tasks")
    assert "environment/skills" in capsys.readouterr().out
    assert create_test_plan().arms["with_skill"].has_task_skills


@pytest.mark.parametrize(("task_count", "expected"), [(3, (False, 5)), (20, (True, 3))])
def test_init_enables_adaptive_reps_for_enough_tasks(
    write_files, monkeypatch, task_count, expected
):
    for index in range(task_count):
        write_files(create_task_files(f"bench/tasks/t{index}", settings=OFFLINE))
    init.main(["study", "--skill", "bench"], "init")
    monkeypatch.chdir("study")
    config = create_test_plan().config
    assert (config.adaptive_reps, config.reps) == expected


def test_credential_file_in_build_context_is_given_only_if_named(write_files):
    names = ["app/.env", ".npmrc", ".kube/config", ".idea/.env.local"]
    files = {f"environment/{name}": "k" for name in names}
    write_files(create_task_files("a", "COPY app/.env .", "RUN git config --list", files=files))
    assert sorted(read_task("a").image.withheld) == sorted(names[1:])


def test_directory_may_mix_task_formats(write_files):
    write_files(
        create_task_files("set/a") | {"set/b/prompt.md": "Go.", "set/b/tests/test.sh": "false"}
    )
    write_files({"set/templates/task.md": "Not a task."})
    assert {task.id for task in read_tasks(Path("set"), ReadContext(Path()))} == {"a", "b"}
