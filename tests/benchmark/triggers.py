"""Time a set of trigger evals here and with skill-creator's `run_eval.py`, on one loopback model.

    PYTHONPATH=tests .venv/bin/python -m benchmark.triggers SKILL_CREATOR_DIRECTORY

Run it on an idle machine. Both use the same Claude Code binary and their default concurrency.
"""

import argparse
import json
import os
import re
import sys
import tempfile
import time
from pathlib import Path

import claude_agent_sdk

from benchmark.timing import print_table_row, time_command
from support.evals import SKILL_TEXT
from support.fake_api import (
    API_KEY,
    FakeApi,
    ScriptedResponse,
    create_text_block,
    create_tool_block,
)
from support.studies import StudyDriver, build_minimal_environment

REP_COUNT = 3
# skill-creator installs the skill under a new name for each run.
SKILL_NAME = re.compile(r"([\w-]+:)?house(-skill-[0-9a-f]{8})?(?=: Writes)")


def create_model(reply_seconds):
    """Return a model that loads the skill for a prompt about notes, and else answers in text."""

    def create_response(request):
        text = json.dumps(request)
        block = create_text_block("An answer. " * 50)
        if "Write notes" in text:
            block = create_tool_block("Skill", skill=SKILL_NAME.search(text)[0])
        return ScriptedResponse(block, stall_seconds=reply_seconds)

    return create_response


def time_own_study(directory, api, environment_settings):
    """Return the seconds that a new study of the evals in `directory` takes, up to its report."""
    model = api.agent
    study = StudyDriver(Path(tempfile.mkdtemp(dir=directory)), api)
    api.agent = model
    settings = {"skill": "../house", "tasks": "../triggers.json", "reps": REP_COUNT}
    config = {
        "agent": "claude",
        "budget_usd": 200,
        "api_retries": 0,
        **settings,
        **environment_settings,
    }
    study.write_file("config.yaml", json.dumps(config))
    start_time = time.perf_counter()
    study.run_workflow("all")
    return time.perf_counter() - start_time


def time_skill_creator(directory, api, script_directory):
    """Return the seconds that skill-creator's script takes on the evals in `directory`."""
    home = Path(tempfile.mkdtemp(dir=directory))
    (home / "project/.claude").mkdir(parents=True)
    variables = {
        "HOME": str(home),
        "PATH": f"{Path(claude_agent_sdk.__file__).parent / '_bundled'}:{os.defpath}",
        "PYTHONPATH": str(script_directory),
        "ANTHROPIC_BASE_URL": api.url,
        "ANTHROPIC_API_KEY": API_KEY,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }
    options = ["--eval-set", directory / "triggers.json", "--skill-path", directory / "house"]
    command = [sys.executable, "-m", "scripts.run_eval", *options]
    return time_command(*command, cwd=home / "project", env=variables)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("skill_creator_directory", type=Path)
    parser.add_argument("--prompts", type=int, default=20)
    parser.add_argument("--reply-seconds", type=float, nargs="+", default=[0, 3])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        (directory / "house").mkdir()
        (directory / "house/SKILL.md").write_text(SKILL_TEXT)
        evals = [
            {"query": f"Write {'notes' if index % 2 else 'poem'} {index}"}
            | {"should_trigger": bool(index % 2)}
            for index in range(options.prompts)
        ]
        (directory / "triggers.json").write_text(json.dumps(evals))
        environment_settings = build_minimal_environment(directory)
        print("| Work | skillbench | skill-creator | Ratio |")
        for reply_seconds in options.reply_seconds:
            api = FakeApi(create_model(reply_seconds))
            own_seconds = time_own_study(directory, api, environment_settings)
            request_count = len(api.requests)
            seconds = time_skill_creator(directory, api, options.skill_creator_directory.resolve())
            label = (
                f"{options.prompts * REP_COUNT} runs, {reply_seconds:g} s a reply "
                f"({request_count} and {len(api.requests) - request_count} requests)"
            )
            print_table_row(label, own_seconds, seconds)
            api.close()


if __name__ == "__main__":
    main()
