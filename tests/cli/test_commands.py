import json
from pathlib import Path

import pytest

from skillbench.cli import init
from skillbench.cli.main import main
from skillbench.workflow import screen
from support.plans import create_test_plan

SKILL = "---\nname: sheets\ndescription: Spreadsheets\n---\n# Colours\nSee notes.md.\n# Sums\nAdd."
EVALS = json.dumps([{"id": n, "prompt": f"Do {n}.", "expectations": ["Done"]} for n in (1, 2, 3)])


@pytest.fixture
def run_command(write_files, capsys):
    write_files({"sheets/SKILL.md": SKILL, "sheets/notes.md": ""})

    def run_command(*arguments, exit_code=0):
        assert main(arguments) == exit_code
        return "".join(capsys.readouterr())

    return run_command


@pytest.mark.parametrize("path", ["sheets", "sheets/SKILL.md"])
def test_init_finds_evals_of_skill(run_command, write_files, monkeypatch, path):
    write_files({"sheets/evals/evals.json": EVALS})
    assert "Found 3 task(s)" in run_command("init", "my study", "--skill", path)
    monkeypatch.chdir("my study")
    plan = create_test_plan()
    assert list(plan.tasks) == ["sheets-1", "sheets-2", "sheets-3"]
    assert plan.arms["with_skill"].readable_files == ["notes.md"]
    [note] = plan.notes
    assert "3 eval(s) are not reviewed yet" in note


def test_init_in_repository_creates_study_subdirectory(run_command, write_files, monkeypatch):
    write_files(
        {"sheets/evals/evals.json": EVALS, "other/SKILL.md": SKILL.replace("sheets", "other")}
    )
    write_files({"other/evals/evals.json": '[{"query": "Hi", "should_trigger": true}]'})
    write_files({"tasks/sum/prompt.md": "Add.", "tasks/sum/tests/test.sh": ""})
    output = run_command("init", "--skill", ".")
    assert "Found 1 trigger eval(s), in ../other/evals/evals.json" in output
    assert "cd study &&" in output
    monkeypatch.chdir("study")
    assert len(create_test_plan().tasks) == 4


def test_plan_and_init_warn_when_skill_has_no_evals(run_command):
    assert "says nothing of PyMC" in run_command("plan", "--config", "skill=sheets")
    assert "Write your tasks in evals.json" in run_command("init", "--skill", "sheets")
    output = run_command("plan")
    assert "still holds the placeholder" in output
    assert "PyMC" not in output


def test_init_overwrites_nothing_and_writes_nothing_for_a_bad_skill(run_command):
    assert "No such file" in run_command("init", "--skill", "nowhere", exit_code=2)
    run_command("init", "--example")
    assert "house-csv" in run_command("plan")
    Path("config.yaml").unlink()
    assert "house-csv already exists" in run_command("init", "--example", exit_code=2)


def test_plan_shows_files_comparisons_and_tasks(run_command, write_files):
    write_files({"sheets/evals/evals.json": EVALS})
    arms = "{no: {}, full: {skill: true}, cut: {without: notes.md}, twin: {skill: sheets}}"
    write_files({"config.yaml": f"skill: sheets\ntasks: sheets\nconditions: {arms}\nmargin: 0.2"})
    output = run_command("plan")
    full, cut = output.partition("  full:")[2].partition("  twin:")[0].split("  cut:")
    assert ("sheets/notes.md" in full, "sheets/notes.md" in cut) == (True, False)
    assert "withheld as answer keys: sheets/evals" in full
    assert "cut against full: the skill differs" in output
    assert "sheets-2 (expectations): Do 2." in output
    assert "full and twin are identical" in output
    reps = json.loads(run_command("plan", "--json"))["reps_for_no_worse"]
    assert f"needs {reps} reps ({reps * 12:,} runs, about $" in output


def test_plan_refuses_an_unknown_agent(run_command):
    assert 'unknown value "codex"' in run_command("plan", "--config", "agent=codex", exit_code=2)


def test_plan_forecasts_from_stored_screen(run_command, write_files):
    write_files({"sheets/evals/evals.json": EVALS})
    write_files({"config.yaml": "agent: claude\nskill: sheets\ntasks: sheets\nscreen: true"})
    assert "comes first. It costs about $0.64" in run_command("plan")
    plan = screen.create_screening_plan(create_test_plan())
    keys = {name: screen.compute_screened_task_key(plan, name) for name in plan.tasks}
    tasks = {
        name: screen.ScreenedTask(
            key=keys[name],
            sound=is_sound,
            quality=is_sound,
            has_room=not is_sound,
            cost_usd=usd,
            seconds=9,
        )
        for name, is_sound, usd in zip(keys, (True, False, False), (1, 0.02, 0.03), strict=True)
    }
    screen.Screen(rehearsal=False, control="", top=1, tasks=tasks).save(plan.paths.screen_file)
    forecast = json.loads(run_command("plan", "--json"))
    assert (forecast["runs_to_buy"], forecast["usd"], forecast["screen_passed"]) == (12, 0.3, 1 / 3)
    # Of one pass and two failures, with one more of each.
    assert forecast["basis"]["sd"] == "an SD of 49 points, from the screen"
    assert "found no room: sheets-1" in run_command("plan")


def test_init_adds_missing_entries_to_existing_gitignore(tmp_path, capsys):
    (tmp_path / ".gitignore").write_text("/results\n*.log")
    init.main([str(tmp_path)], "init")
    assert (tmp_path / ".gitignore").read_text() == "/results\n*.log\n.cache/\n.snakemake/\n"
    assert "Added .cache/, .snakemake/" in capsys.readouterr().out
