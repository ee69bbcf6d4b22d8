"""Studies of Harbor tasks through the complete workflow, with the real agent in their images."""

import json
import shutil

import pytest

from support.fake_api import create_bash_call, create_script, create_tool_block
from support.file_server import serve_content
from support.harbor import SKILL_SENTENCE, create_task_files
from support.pages import audit_study_page
from support.studies import StudyDriver

pytestmark = [pytest.mark.slow, pytest.mark.ci, pytest.mark.usefixtures("base_image")]
COPY_LINES = ("COPY skills /root/.claude/skills", "COPY skills /etc/claude-code/.claude/skills")
SEARCH_COMMAND = (
    "ls /tests /solution /oracle /verifier; grep -rsE 'house styl[e]|hidden-i[n]' "
    "--exclude-dir={proc,dev,lib,usr,env,python} --exclude=claude /; echo searched"
)


@pytest.fixture
def study(tmp_path, api, minimal_environment):
    study = StudyDriver(tmp_path, api)
    config = {"agent": "claude", "tasks": ["set"], "reps": 1, **minimal_environment}
    study.write_file("config.yaml", json.dumps(config))
    return study


def write_task(study, name, *dockerfile_lines, **options):
    for path, text in create_task_files(f"set/{name}", *dockerfile_lines, **options).items():
        study.write_file(path, text)


def test_study_measures_skills_of_each_task_and_control_finds_nothing(study, api, require_program):
    write_task(study, "a", *COPY_LINES)
    write_task(study, "b", *COPY_LINES, "ENV TASK=b", settings="[environment]\ncpus = 64")
    write_task(study, "gpu", settings="[environment]\ngpus = 1")
    plain_files = {
        "environment/Dockerfile": None,
        "tests/test.sh": "grep -q marm /app/word",
        "solution/solve.sh": "echo marmalade > /app/word",
    }
    write_task(study, "plain", settings="[environment]\nworkdir = '/app'", files=plain_files)

    def has_own_skill(request):
        return "skills:house-style" in json.dumps(request)

    def respond_as_agent(request):
        if not has_own_skill(request):
            return create_script(create_bash_call(SEARCH_COMMAND))(request)
        return create_script(
            create_tool_block("Skill", skill="skills:house-style"),
            create_bash_call("echo marmalade > word; curl -s $PIP_INDEX_URL"),
            create_tool_block("Write", file_path="/output/word", content="marmalade"),
        )(request)

    api.agent = respond_as_agent
    with serve_content(b"wheel") as index:
        study.run_workflow("all", PIP_INDEX_URL=f"http://{index.host}/simple")

    control_traffic = json.dumps(
        [request for request in api.requests if not has_own_skill(request)]
    )
    assert "searched" in control_traffic
    assert not any(text in control_traffic for text in (SKILL_SENTENCE, "hidden-in", "house-style"))
    runs = study.read_result_json("scores/scores.json")["runs"]
    assert [(run["score"]["sound"], run["contamination"]) for run in runs] == [
        (False, []),
        (True, []),
    ] * 3
    attempts = [run["run"]["attempt"] for run in runs[:2]]
    assert [list(attempt["files"]) for attempt in attempts] == [[], ["app/word", "output/word"]]
    assert attempts[1]["fetches"] == [{"host": index.host, "result": "fetched", "count": 1}]
    [skill] = study.read_result_json("analysis/verdict.json")["comparisons"][0]["skills"]
    assert (skill["tasks"], skill["delta"], skill["loaded_runs"]) == (["a", "b", "plain"], 1, 3)
    for name in ("report.md", "report.html"):
        report = study.read_file(f"results/analysis/{name}").replace("<wbr>", "")
        assert "house-style" in report and "Left out gpu: it needs a GPU" in report
    audit_study_page(study.directory, require_program("chromium"))

    study.write_file(
        "set/a/tests/test.sh", "cp /app/word /tmp && echo 1 > /logs/verifier/reward.txt"
    )
    study.write_file("set/a/solution/solve.sh", "touch word")
    cache_directory = json.loads(study.read_file("config.yaml"))["cache_dir"]
    shutil.rmtree(f"{cache_directory}/images")
    assert study.run_and_list_paid_runs("all") == []
    assert study.read_result_json("scores/scores.json")["runs"][1]["score"]["sound"]


def test_every_broken_task_is_named_before_any_request(study, api):
    write_task(study, "good")
    write_task(study, "unbuildable", "COPY missing /")
    write_task(study, "unsolved", files={"solution/solve.sh": "true"})
    output = study.run_workflow("all", expect_success=False)
    assert "unbuildable: its image did not build" in output
    assert "unsolved: its solution does not pass" in output
    assert "exclude_tasks: [unbuildable, unsolved]" in output
    assert api.requests == []
    settings = ("agent=rehearsal", "exclude_tasks=unbuildable,unsolved", "rehearsal={effect: 1}")
    study.run_workflow("all", "--config", *settings)
    runs = study.read_result_json("scores/scores.json")["runs"]
    assert [run["score"]["sound"] for run in runs] == [False, True]
