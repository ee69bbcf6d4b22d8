"""`skillbench status`, in this process, on a store that the test lays out."""

import json
from pathlib import Path

import pytest

from skillbench.agents.activity import find_files_read
from skillbench.agents.transcript_cache import load_run_transcript
from skillbench.cli.main import main
from skillbench.runner.attempt import get_or_execute_run
from skillbench.store.attempts import RunAttempts, get_ledger
from skillbench.study.run_id import RunId
from skillbench.workflow.session import create_checked_plan
from support.fake_api import (
    API_KEY,
    SKILL_TEXT,
    count_turns,
    create_bash_call,
    create_script,
    create_tool_block,
)
from support.plans import PATHS
from support.studies import StudyDriver, wait_until

RUN = RunId("T1_hierarchical", "with_skill", 1)


@pytest.fixture
def plan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("config.yaml").write_text("tasks: [T1_hierarchical]\n")
    return create_checked_plan(PATHS, {})


def create_unfinished_attempt(plan, run, *commands):
    """Write an unfinished attempt whose transcript ends in the middle of a line."""
    directory = RunAttempts.from_plan(plan, run).get_next_directory()
    directory.mkdir(parents=True)
    (directory / "started.json").touch()
    calls = [{"type": "tool_use", "name": "Bash", "input": {"command": c}} for c in commands]
    events = [
        {"type": "assistant", "message": {"id": turn, "content": [call]}}
        for turn, call in enumerate(calls)
    ]
    (directory / "transcript.jsonl").write_text(
        "\n".join(map(json.dumps, events)) + '\n{"type": "us'
    )


def run_status(capsys, *arguments):
    assert main(["status", *arguments]) == 0
    return capsys.readouterr().out


def test_status_lists_run_only_while_its_charge_is_open(plan, capsys):
    create_unfinished_attempt(plan, RUN, "an attempt that was killed")
    create_unfinished_attempt(
        plan, RunId("T1_hierarchical", "no_skill", 0), "another that was killed"
    )
    with get_ledger(plan).reserve_budget(str(RUN), cap_usd=2, reserved_usd=2) as reservation:
        reservation.update(known_usd=0.12)
        create_unfinished_attempt(plan, RUN, "ls", "python fit.py")
        assert json.loads(run_status(capsys, "--json"))["under_way"] == [
            {"run": str(RUN), "turn": 2, "spent_usd": 0.12, "last_action": "Bash: python fit.py"}
        ]
        output = " ".join(run_status(capsys).split())
        assert f"spent (pretend) last action {RUN} 2 $0.12 Bash: python fit.py" in output
        assert "killed" not in output
    assert "under way" not in run_status(capsys)


def test_status_shows_live_run_of_real_cli_and_its_file_reads_are_found(
    tmp_path, api, minimal_environment, monkeypatch, capsys
):
    study, active_runs = StudyDriver.from_config(tmp_path, api, minimal_environment), []
    files = [f"notes/{name}.md" for name in ("read", "grep", "bash", "listed")]
    study.write_file("SKILL.md", SKILL_TEXT + "".join(f"\n[More]({name})" for name in files))
    for name in files:
        study.write_file(name, f"All about {Path(name).stem}.")
    notes = "/opt/agent/skill/notes"
    script = create_script(
        create_tool_block("Read", file_path=f"{notes}/read.md"),
        create_tool_block("Grep", pattern="about grep", path=notes, output_mode="content"),
        create_bash_call(f"cd {notes}; ls listed.md; cat bash.md"),
    )

    def is_at_third_turn():
        active_runs[:] = json.loads(run_status(capsys, "--json"))["under_way"]
        return active_runs[0]["turn"] == 3

    def respond_to_agent(request):
        if count_turns(request) == 3:
            wait_until(is_at_third_turn)
        return script(request)

    api.agent = respond_to_agent
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ANTHROPIC_BASE_URL", api.url)
    monkeypatch.setenv("ANTHROPIC_API_KEY", API_KEY)
    Path("results").mkdir()
    plan = create_checked_plan(PATHS, {})
    record = get_or_execute_run(plan, RunId("U1", "with_skill", 0))
    [run] = active_runs
    assert run["last_action"].endswith("cat bash.md")
    assert 0 < run["spent_usd"] < record.attempt.cost_usd
    steps = load_run_transcript(PATHS, record).steps
    readable = plan.arms["with_skill"].readable_files
    assert [name for step in steps for name in find_files_read(step, readable)] == files[:3]


def test_status_and_plan_show_known_spend_and_upper_bound_apart(plan, capsys):
    arguments = ("--config", "agent=claude")
    ledger = get_ledger(create_checked_plan(PATHS, {"agent": "claude"}))
    assert "upper bound" not in run_status(capsys, *arguments)
    with ledger.reserve_budget(str(RUN), cap_usd=2, reserved_usd=2) as reservation:
        reservation.update(known_usd=0.25, unknown_usd=1.5)
    expected_text = "$0.25 is known, and $1.50 is only an upper bound"
    assert expected_text in run_status(capsys, *arguments)
    status = json.loads(run_status(capsys, "--json", *arguments))
    assert (status["spent_usd"], status["unknown_usd"]) == (1.75, 1.5)
    assert main(["plan", "--config", "reps=1"]) == 0
    assert expected_text in capsys.readouterr().out


def test_status_shows_starting_before_attempt_directory_exists(plan, capsys):
    with get_ledger(plan).reserve_budget(str(RUN), cap_usd=2, reserved_usd=2):
        assert f"{RUN} 0 $0.00 starting" in " ".join(run_status(capsys).split())


def test_status_replaces_control_characters_in_last_action(plan, capsys):
    with get_ledger(plan).reserve_budget(str(RUN), cap_usd=2, reserved_usd=2):
        create_unfinished_attempt(
            plan, RUN, "\x1b]0;title\x07\x9b2J\r[red]a\u202e\nb :smile: " + "x" * 10**6
        )
        output = run_status(capsys)
    assert all(line.isprintable() and len(line) < 200 for line in output.split("\n"))
    assert "Bash: ?]0;title??2J [red]a? b :smile: xxx".replace("?", "\ufffd") in output


def test_status_truncates_task_list_unless_all_is_set(write_files, capsys):
    evals = [{"id": n, "prompt": f"Do {n}.", "expectations": ["Done"]} for n in range(1, 41)]
    write_files({"a/evals.json": json.dumps(evals), "config.yaml": "tasks: a/evals.json"})
    assert main(["status"]) == 0
    output = capsys.readouterr().out
    assert (output.count("0/3"), "and 10 more (--all)" in output) == (60, True)
    assert main(["status", "--all"]) == 0
    assert capsys.readouterr().out.count("0/3") == 80
