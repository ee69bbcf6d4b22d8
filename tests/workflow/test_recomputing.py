"""Only stale outputs are recomputed, and no paid run is lost: 5 tasks x 2 arms x 3 reps.

`test_staleness.py` has the quick tests of the same mechanism.
"""

import json
import os
import shutil
import time

import pytest

from skillbench.paths import SHIPPED_DIRECTORY
from skillbench.runner.machine import SPARE_WORKER_COUNT
from support.fake_api import SKILL_TEXT, FakeApi, create_script, create_text_block
from support.studies import StudyDriver, create_submission_call, has_skill

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("recomputing")]
RUN_RECORD_PATH = "results/runs/U2/with_skill/rep1/run.json"


@pytest.fixture(scope="module")
def finished_study(tmp_path_factory, minimal_environment, require_program):
    """A study after its first `all`, shared by the tests that do not modify it."""
    require_program("bwrap")
    api = FakeApi()
    study = StudyDriver.from_config(
        tmp_path_factory.mktemp("finished"), api, minimal_environment, task_count=5
    )
    study.initial_paid_runs = study.run_and_list_paid_runs("all")
    study.initial_output = study.last_output
    yield study
    api.close()


@pytest.fixture
def study(finished_study, tmp_path, api):
    """A copy of the finished study, at a path that contains a space."""
    shutil.copytree(finished_study.directory, tmp_path / "a study")
    return StudyDriver(tmp_path / "a study", api)


@pytest.mark.ci
def test_first_invocation_pays_for_each_run_once_and_writes_report(finished_study):
    assert (
        len(finished_study.initial_paid_runs),
        sum(map(has_skill, finished_study.initial_paid_runs)),
    ) == (30, 15)
    assert len(finished_study.api.judge_requests) == 5
    assert finished_study.read_result_json("scores/scores.json")["instrument"] == "judge"
    assert (
        finished_study.read_result_json("analysis/verdict.json")["comparisons"][0]["verdict"]
        == "cannot_tell"
    )
    assert "30/30 runs" in finished_study.initial_output
    assert "127.0.0.1" in finished_study.read_file("results/analysis/report.md")
    status = json.loads(finished_study.run_command("status", "--json"))
    assert (status["done"], status["outcomes"]["no_skill"]) == (30, {"completed": 15})
    assert json.loads(finished_study.run_command("plan", "--json"))["runs_to_buy"] == 0


@pytest.mark.ci
def test_runs_start_in_rep_order(finished_study):
    scored_runs = finished_study.read_result_json("scores/scores.json")["runs"]
    records = sorted(
        (scored_run["run"] for scored_run in scored_runs),
        key=lambda record: record["attempt"]["started"],
    )
    assert {record["task"] for record in records[:2]} == {"U1"}
    # Concurrent runs may start in any order, so a run can be early by at most their number.
    worker_count = 2 + SPARE_WORKER_COUNT
    assert all(index > 10 * record["rep"] - worker_count for index, record in enumerate(records))


@pytest.mark.ci
def test_second_invocation_rebuilds_nothing_and_needs_no_credential(finished_study):
    report_path = finished_study.directory / "results/analysis/report.html"
    mtime_ns = report_path.stat().st_mtime_ns
    assert finished_study.run_and_list_paid_runs("all", ANTHROPIC_API_KEY=None) == []
    assert report_path.stat().st_mtime_ns == mtime_ns


@pytest.mark.ci
def test_snakemake_report_includes_plots_tables_and_provenance(finished_study, tmp_path):
    finished_study.run_workflow("--report", str(tmp_path / "report.html"))
    report_html = (tmp_path / "report.html").read_text()
    assert all(name in report_html for name in ("effects.svg", "summary.csv", "provenance.json"))


@pytest.mark.ci
def test_touching_every_file_sends_no_request(study):
    for path in study.directory.rglob("*"):
        os.utime(path, (time.time(), time.time()))
    assert study.run_and_list_paid_runs("all") == []
    assert study.api.requests == []


@pytest.mark.ci
def test_rubric_edit_sends_only_judge_request_for_that_task(study):
    study.write_file("data/tasks/U3/rubric.yaml", "steps: [It estimates a spread.]\n")
    study.write_file("config.yaml", study.read_file("config.yaml") + "# A comment.\n")
    measurement_path = study.directory / "results/measurements/U3/no_skill/rep0.json"
    mtime_ns = measurement_path.stat().st_mtime_ns
    assert study.run_and_list_paid_runs("scores") == []
    [judge_request] = study.api.judge_requests
    assert "It estimates a spread." in judge_request["messages"][0]["content"]
    assert measurement_path.stat().st_mtime_ns == mtime_ns


@pytest.mark.ci
def test_scorer_edit_regrades_without_new_runs(study, tmp_path):
    checkout = tmp_path / "checkout"
    for name in ("workflow", "scripts", "data", "profiles", "envs"):
        shutil.copytree(SHIPPED_DIRECTORY / name, checkout / name)
    shutil.copy(SHIPPED_DIRECTORY / "Snakefile", checkout)
    package_directory = checkout / "workflow/lib/skillbench"
    with (package_directory / "graders/posterior/scoring.py").open("a") as source_file:
        source_file.write(
            "\n_old = compute_score\ndef compute_score(*a, **k):\n    score = _old(*a, **k)\n"
            "    return score.model_copy(update={'metrics': score.metrics | {'total': 1}})\n"
        )
    with (package_directory / "runner/attempt.py").open("a") as source_file:
        source_file.write("# A comment.\n")
    assert study.run_and_list_paid_runs("scores", PYTHONPATH=str(checkout / "workflow/lib")) == []
    scored_runs = study.read_result_json("scores/scores.json")["runs"]
    assert {scored_run["score"]["metrics"]["total"] for scored_run in scored_runs} == {1}


@pytest.mark.ci
def test_moving_study_and_deleting_snakemake_directory_sends_no_request(study):
    shutil.rmtree(study.directory / ".snakemake")
    study.directory = study.directory.rename(study.directory.with_name("moved"))
    assert study.run_and_list_paid_runs("all") == []
    assert study.api.requests == []


@pytest.mark.ci
def test_forceall_sends_no_request_and_reproduces_effects_table(study):
    table = study.read_file("results/analysis/effects.csv")
    assert study.run_and_list_paid_runs("--forceall", "all") == []
    assert study.api.requests == []
    assert study.read_file("results/analysis/effects.csv") == table


@pytest.mark.ci
def test_skill_edit_reruns_its_arm_and_revert_reuses_stored_runs(study):
    record = study.read_file(RUN_RECORD_PATH)
    study.write_file("SKILL.md", SKILL_TEXT + "\nOne more thing.\n")
    # An edit that Snakemake's mtime trigger would miss.
    os.utime(study.directory / "SKILL.md", (0, 0))
    shutil.rmtree(study.directory / ".snakemake")
    paid_runs = study.run_and_list_paid_runs("runs")
    assert len(paid_runs) == 15
    assert all("One more thing." in json.dumps(request) for request in paid_runs)
    study.write_file("SKILL.md", SKILL_TEXT)
    assert study.run_and_list_paid_runs("runs") == []
    assert study.read_file(RUN_RECORD_PATH) == record


@pytest.mark.ci
@pytest.mark.parametrize("name", ["prompt.md", "data/sample.csv"])
def test_task_edit_reruns_only_that_task(study, name):
    study.write_file(f"data/tasks/U4/{name}", study.read_file(f"data/tasks/U4/{name}") + "\n5\n")
    paid_runs = study.run_and_list_paid_runs("runs")
    assert len(paid_runs) == 6
    assert all("sample 4" in json.dumps(request) for request in paid_runs)


@pytest.mark.ci
def test_increasing_reps_pays_for_only_added_rep(study):
    assert len(study.run_and_list_paid_runs("runs", "--config", "reps=4")) == 10


@pytest.mark.ci
def test_forced_run_keeps_earlier_attempt_and_is_reported_as_redone(study):
    earlier_directory = json.loads(study.read_file(RUN_RECORD_PATH))["folder"]
    study.api.agent = create_script(create_submission_call("import numpy"))
    assert len(study.run_and_list_paid_runs("--force", RUN_RECORD_PATH)) == 1
    assert study.run_and_list_paid_runs("all") == []
    record = json.loads(study.read_file(RUN_RECORD_PATH))
    assert (record["redone"], record["folder"] != earlier_directory) == (1, True)
    assert "pymc" in study.read_file(f"results/{earlier_directory}/files/model.py")
    assert "numpy" in study.read_file(f"results/{record['folder']}/files/model.py")
    assert "redone" in study.read_file("results/analysis/report.md")


@pytest.mark.ci
def test_failing_gate_pays_for_only_gate_runs(tmp_path, api, minimal_environment, require_program):
    require_program("bwrap")
    study = StudyDriver.from_config(tmp_path, api, minimal_environment, task_count=5)
    api.agent = create_script(create_text_block("I would rather not."))
    assert len(study.run_and_list_paid_runs("all", expect_success=False)) == 2
    assert "failed: the agent used no tools; the expected output is missing" in study.last_output
    assert study.run_and_list_paid_runs("all", expect_success=False) == []

    api.agent = create_script(create_submission_call())
    gate_records = [f"results/runs/U1/{arm}/rep0/run.json" for arm in ("no_skill", "with_skill")]
    assert len(study.run_and_list_paid_runs("--force", *gate_records)) == 2
    assert study.run_and_list_paid_runs("validate") == []
    assert len(study.read_result_json("gate.json")["redone"]) == 2


@pytest.mark.ci
def test_rehearsal_in_paid_study_clears_derived_outputs_and_keeps_paid_runs(study):
    record_path = "results/runs/U1/no_skill/rep0/run.json"
    paid_record = study.read_file(record_path)
    study.run_workflow(record_path, "--config", "agent=rehearsal")
    assert list(study.directory.glob("results/runs/*/*/*/run.json")) == [
        study.directory / record_path
    ]
    assert json.loads(study.read_file(record_path))["rehearsal"]
    assert not (study.directory / "results/analysis").exists()
    assert study.run_and_list_paid_runs(record_path) == []
    assert study.read_file(record_path) == paid_record


@pytest.mark.ci
def test_redo_under_another_arm_name_is_reported_as_redone(study):
    rename_arguments = ("--config", "conditions={bare: {}, with_skill: {}}")
    assert (
        len(
            study.run_and_list_paid_runs(
                "--force", "results/runs/U1/bare/rep0/run.json", *rename_arguments
            )
        )
        == 1
    )
    assert study.run_and_list_paid_runs("results/runs/U1/no_skill/rep0/run.json") == []
    assert study.read_result_json("runs/U1/no_skill/rep0/run.json")["redone"] == 1


@pytest.mark.ci
def test_queued_cluster_job_ignores_later_skill_edit(study):
    shutil.rmtree(
        study.directory / "results" / json.loads(study.read_file(RUN_RECORD_PATH))["folder"]
    )
    record = json.loads(study.read_file(RUN_RECORD_PATH))
    (study.directory / RUN_RECORD_PATH).unlink()
    study.write_file("SKILL.md", SKILL_TEXT + "\nOne more thing.\n")
    job_arguments = ("--target-jobs", "run:task=U2,arm=with_skill,rep=1", "--allowed-rules", "run")
    [request] = study.run_and_list_paid_runs(
        *job_arguments, "--mode", "remote", "--force", "--nolock"
    )
    assert has_skill(request)
    assert "One more thing." not in json.dumps(request)
    assert json.loads(study.read_file(RUN_RECORD_PATH))["key"] == record["key"]


@pytest.mark.ci
def test_corrupt_attempt_is_reported_when_no_job_is_due(study):
    model_path = f"results/{json.loads(study.read_file(RUN_RECORD_PATH))['folder']}/files/model.py"
    (study.directory / model_path).unlink()
    assert study.run_and_list_paid_runs("all", expect_success=False) == []
    assert study.last_output.splitlines()[-1].startswith(f"skillbench: {model_path}: missing")


@pytest.mark.ci
def test_stored_runs_are_not_reused_for_another_api_host(finished_study):
    output = finished_study.run_workflow(
        "--dry-run", "all", expect_success=False, ANTHROPIC_BASE_URL="http://localhost:1"
    )
    assert "answered by 127.0.0.1, not localhost" in output
