"""Install outside the checkout, and run the manual's commands as they are written."""

import json
import os
import re
import subprocess
import sys

import pytest
import yaml
from uv import find_uv_bin

from skillbench.cli.main import COMMANDS, main
from skillbench.paths import SHIPPED_DIRECTORY
from skillbench.study.config import Config
from support.manual import read_code_blocks

PAGES = [SHIPPED_DIRECTORY / "README.md", *sorted(SHIPPED_DIRECTORY.glob("docs/*.md"))]


def run_program(*command, **options):
    process = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(command):
    assert f"usage: skillbench {command}" in run_program(
        sys.executable, "-m", "skillbench", command, "-h"
    )


@pytest.mark.parametrize(
    "arguments",
    [
        ["run", "all"],
        ["verdict"],
        ["tasks", "T99"],
        ["status", "--config", "reps"],
        ["plan", "--power", "2"],
        ["plan", "--config", "skill=nowhere"],
        ["init", "/dev/null/study"],
    ],
)
def test_user_error_prints_one_line_and_exits_with_2(arguments, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(arguments) == 2
    assert len(capsys.readouterr().err.splitlines()) == 1


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        (["run", "screne"], 'Did you mean "screen"'),
        (["run", "--config", "reps=2", "all"], "Put targets before it"),
        (["plan", "--config", "agent_env=tablib"], "write [tablib]"),
        (["plan", "--config", "skill="], "--config: skill is empty"),
        (["plan", "--config", "tasks=mien"], 'Did you mean "mine"'),
        (["plan", "--config", "tasks=evals.json"], 'Did you mean "expectations"'),
    ],
)
def test_error_message_suggests_correction_for_typo(
    arguments, expected_text, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "config.yaml").write_text("reps: 3")
    (tmp_path / "mine").mkdir()
    entry = {"prompt": "Go.", "expected_output": "Gone.", "expectation": ["It went."]}
    (tmp_path / "evals.json").write_text(json.dumps([entry]))
    assert main(arguments) == 2
    assert expected_text in capsys.readouterr().err


def test_plan_forecasts_from_published_figures(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["plan", "--json", "--effect", "1", "--sd", "2"]) == 0
    forecast = json.loads(capsys.readouterr().out)
    assert (forecast["runs_to_buy"], forecast["usd"]) == (30, 17.1)
    # A t-test's textbook figures are (2.09 + 0.86) x 2 x sqrt(2 / 15), and 64 runs an arm. A
    # verdict needs the ranks to agree too, which costs a little power.
    assert 2.15 < forecast["smallest_detectable_effect"] < 2.15 * 1.15
    assert 13 <= forecast["reps_needed"] <= 16
    assert list(tmp_path.iterdir()) == []


def test_manual_has_valid_links_and_configs():
    for page in PAGES:
        for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / link).exists(), (page, link)
    configs = read_code_blocks("docs/configuration.md", "Arms", "yaml")
    configs += read_code_blocks("docs/measuring.md", "Fail a pull request that does harm", "yaml")[
        :1
    ]
    configs += read_code_blocks("docs/measuring.md", "Screen first", "yaml")
    arms = [len(Config.from_mapping(yaml.safe_load(config), "").conditions) for config in configs]
    assert arms[0] > 2
    assert arms[-2:] == [2, 2]


@pytest.fixture
def run_shell(tmp_path, require_program):
    """A function that runs a script with a fresh installation on PATH. Both paths have spaces."""
    require_program("bwrap")
    directory, venv = tmp_path / "my studies", tmp_path / "an installation"
    directory.mkdir()
    env = {
        k: v for k, v in os.environ.items() if not k.startswith(("ANTHROPIC", "CLAUDE", "PYTHONP"))
    }
    env["PATH"] = f"{venv}/bin:/usr/bin:/bin"

    def run_script(script):
        return run_program("bash", "-euc", script, cwd=directory, env=env)

    run_script.directory, run_script.venv = directory, venv
    return run_script


@pytest.mark.slow
@pytest.mark.ci
def test_wheel_installed_with_pip_rehearses_skill_with_evals_and_example(run_shell, tmp_path):
    run_program(find_uv_bin(), "build", "--wheel", "--out-dir", tmp_path, SHIPPED_DIRECTORY)
    run_program(sys.executable, "-m", "venv", run_shell.venv)
    run_program(run_shell.venv / "bin/python", "-m", "pip", "install", *tmp_path.glob("*.whl"))
    skill = run_shell.directory.with_name("my-skill")
    (skill / "evals/files").mkdir(parents=True)
    (skill / "SKILL.md").write_text("Put breaking changes first.")
    (skill / "evals/files/changes.txt").write_text("Mended the clock.")
    [evals] = read_code_blocks("docs/evals.md", "evals.json", "json")
    (skill / "evals/evals.json").write_text(evals)

    two_commands, plan = read_code_blocks("docs/measuring.md", "From a skill to a report", "sh")
    assert "10/10 runs" in run_shell(two_commands)
    assert "Breaking changes" in (run_shell.directory / "results/analysis/report.html").read_text()
    assert "release-notes-1" in run_shell(plan)
    assert "left room on" in run_shell(*read_code_blocks("docs/measuring.md", "Screen first", "sh"))
    run_shell("echo 'Be brief.' >> ../my-skill/SKILL.md")
    assert "xploratory" in run_shell("skillbench run")
    assert "xploratory" not in run_shell(
        *read_code_blocks("docs/measuring.md", "Edit, and confirm", "sh")
    )
    assert "24/24 runs" in run_shell(
        "skillbench init --example ../ex && cd ../ex && skillbench run"
    )


@pytest.mark.slow
@pytest.mark.ci
def test_git_url_installed_with_uv_rehearses_custom_task_and_example(run_shell):
    run_program(find_uv_bin(), "venv", "--python", sys.executable, run_shell.venv)
    source = f"git+{SHIPPED_DIRECTORY.as_uri()}"
    run_program(
        find_uv_bin(), "pip", "install", "--compile-bytecode", "--python", run_shell.venv, source
    )
    [script] = read_code_blocks("docs/measuring.md", "Two versions, on a task of your own", "sh")
    assert "greeting" in run_shell(script)
    assert "new against old: " in run_shell("skillbench verdict")
    assert "24/24 runs" in run_shell("skillbench init --example ex && cd ex && skillbench run")
