"""An upgrade stops the study until it is accepted. A user's edit pays for its runs at once."""

import json
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from skillbench.grading.scores import Scores
from skillbench.paths import SHIPPED_DIRECTORY
from skillbench.store.migrations import load_record
from skillbench.study import keys
from skillbench.workflow import session, summaries
from support.plans import PATHS
from support.stores import (
    capture_start_error,
    read_file_tree,
    run_with_fake_attempts,
    start_workflow,
    write_study,
)
from support.studies import StudyDriver

FORMAT_1_STUDY_ARCHIVE = Path(__file__).with_name("format1") / "study.tar.xz"
MODULES_WITH_SHIPPED_PATHS = ("skillbench.study.", "skillbench.tasks.catalog")
SHIPPED_SKILL = "data/skills/pymc-modeling/SKILL.md"
VOLATILITY_TASK = "data/tasks/T3_stochastic_volatility"
SLOW_CI_MARKS = (pytest.mark.slow, pytest.mark.ci)


@pytest.fixture
def release_directory(working_directory, monkeypatch):
    """A modifiable copy of the shipped inputs, which a paid study of 8 runs has used."""
    release_directory = working_directory / "release"
    for part in (
        VOLATILITY_TASK,
        "data/tasks/T1_hierarchical",
        "data/skills",
        "data/preambles",
        "envs",
    ):
        shutil.copytree(SHIPPED_DIRECTORY / part, release_directory / part)

    def relocate_paths(value):
        if isinstance(value, tuple) and value and all(isinstance(item, Path) for item in value):
            return tuple(map(relocate_paths, value))
        is_shipped = isinstance(value, Path) and value.is_relative_to(SHIPPED_DIRECTORY)
        return release_directory / value.relative_to(SHIPPED_DIRECTORY) if is_shipped else value

    modules = [
        module
        for name, module in sys.modules.items()
        if name.startswith(MODULES_WITH_SHIPPED_PATHS)
    ]
    for module in modules:
        for name in filter(str.isupper, list(vars(module))):
            monkeypatch.setattr(module, name, relocate_paths(getattr(module, name)))
    (working_directory / "study").mkdir()
    monkeypatch.chdir(working_directory / "study")
    write_study(skill=None, tasks=["T3_stochastic_volatility", "U1"])
    assert len(run_with_fake_attempts()) == 8
    return release_directory


def append_text(path, text="\nnew==1\n"):
    path.write_text(path.read_text() + text)


def set_claude_code_version(monkeypatch, version="9.9"):
    monkeypatch.setattr("skillbench.agents.claude.agent.version", lambda _: version)


@pytest.mark.parametrize(
    ("file", "expected_label", "run_count"),
    [
        ("envs/agent.txt", "the pins", 8),
        pytest.param("data/preambles/posterior.md", "the preamble", 8, marks=SLOW_CI_MARKS),
        pytest.param(f"{VOLATILITY_TASK}/prompt.md", "the prompt", 4, marks=SLOW_CI_MARKS),
        pytest.param(
            f"{VOLATILITY_TASK}/data/sp500_returns.csv", "the data", 4, marks=SLOW_CI_MARKS
        ),
        (SHIPPED_SKILL, "the skill", 4),
    ],
)
def test_changed_shipped_input_stops_study_until_accepted(
    release_directory, file, expected_label, run_count
):
    append_text(release_directory / file)
    Path("results/plan.json").unlink()
    message = capture_start_error()
    assert (
        f"Since {run_count} of this study's runs were stored, "
        f"skillbench has changed {expected_label},"
    ) in message
    assert f"accept_upgrade=true`: about ${0.03 * run_count:.2f}" in message
    assert len(run_with_fake_attempts(accept_upgrade=True)) == run_count
    assert run_with_fake_attempts() == []
    append_text(Path("data/tasks/U1/prompt.md"))
    assert len(run_with_fake_attempts()) == 4


def test_new_claude_code_version_is_upgrade(release_directory, monkeypatch):
    set_claude_code_version(monkeypatch)
    assert "changed Claude Code's version, so" in capture_start_error()


def test_new_protocol_is_upgrade_even_if_user_components_change(release_directory, monkeypatch):
    monkeypatch.setattr(keys, "PROTOCOL", 99)
    monkeypatch.setitem(keys.PROTOCOLS, 99, "the moon")
    monkeypatch.setattr(
        keys,
        "compute_digest",
        lambda *parts, original=keys.compute_digest: original("anew", *parts),
    )
    assert "changed the moon, so" in capture_start_error()


def test_changed_default_setting_is_upgrade(release_directory, monkeypatch):
    def load_with_new_default(paths, overrides, load=session.load_config):
        loaded = load(paths, overrides)
        loaded.__dict__["effort"] = "high"
        return loaded

    monkeypatch.setattr(session, "load_config", load_with_new_default)
    assert "changed the effort, so" in capture_start_error()


@pytest.mark.parametrize(
    ("edit", "run_count"),
    [
        ({"skill": "SKILL.md"}, 4),
        pytest.param({"tasks": ["T1_hierarchical", "U1"]}, 4, marks=SLOW_CI_MARKS),
        ({"timeout_seconds": 300}, 8),
        pytest.param({"effort": "high"}, 8, marks=SLOW_CI_MARKS),
        pytest.param({"tools": ["Bash"]}, 8, marks=SLOW_CI_MARKS),
        pytest.param({"agent_env": "envs/agent-pymc5.txt"}, 8, marks=SLOW_CI_MARKS),
        pytest.param({"conditions": {"a": {}, "b": {"placebo": True}}}, 4, marks=SLOW_CI_MARKS),
        pytest.param(
            {"conditions": {"a": {}, "b": {"delivery": "native"}}}, 8, marks=SLOW_CI_MARKS
        ),
        pytest.param({"conditions": {"a": {}, "b": {}}}, 4, marks=SLOW_CI_MARKS),
        pytest.param({"confirm": "final"}, 8, marks=SLOW_CI_MARKS),
        ({"reps": 3}, 4),
    ],
    ids=str,
)
def test_config_edit_pays_without_acceptance(release_directory, edit, run_count):
    assert len(run_with_fake_attempts(**edit)) == run_count


def test_user_preamble_and_data_pay_without_acceptance(release_directory):
    Path("data/tasks/U1/data/more.csv").write_text("y\n")
    assert len(run_with_fake_attempts()) == 4
    Path("data/preamble.md").write_text("Hello.")
    assert len(run_with_fake_attempts()) == 8


def test_simultaneous_edit_does_not_hide_upgrade(release_directory, monkeypatch):
    set_claude_code_version(monkeypatch)
    renamed_arms = {"bare": {}, "mine": {"skill": "SKILL.md"}}
    assert "Since 4 of" in capture_start_error(conditions=renamed_arms, timeout_seconds=600)


@pytest.mark.slow
@pytest.mark.ci
def test_accept_upgrade_in_config_does_not_cover_next_upgrade(release_directory, monkeypatch):
    set_claude_code_version(monkeypatch)
    append_text(Path("config.yaml"), "accept_upgrade: true\n")
    assert len(run_with_fake_attempts()) == 8
    set_claude_code_version(monkeypatch, "10.0")
    assert "was set before this upgrade" in capture_start_error()
    assert len(run_with_fake_attempts(accept_upgrade=True)) == 8


def test_accepted_upgrade_without_paid_runs_stays_pending(release_directory, monkeypatch):
    set_claude_code_version(monkeypatch)
    start_workflow(accept_upgrade=True)
    session.handle_error(PATHS)
    assert "Since 8 of" in capture_start_error()


def test_missing_key_definition_does_not_hide_upgrade(release_directory, monkeypatch):
    shutil.rmtree("results/store/claude/keys")
    set_claude_code_version(monkeypatch)
    assert "cannot be identified without results/store/claude/keys/" in capture_start_error()


@pytest.mark.slow
@pytest.mark.ci
def test_uncommitted_change_in_clone_is_edit_and_committed_change_is_upgrade(
    release_directory, monkeypatch, require_program
):
    def run_git(*arguments):
        identity = ("-c", "user.name=test", "-c", "user.email=test@example.org")
        subprocess.run(
            [require_program("git"), *identity, *arguments], check=True, capture_output=True
        )

    monkeypatch.chdir(release_directory)
    run_git("init")
    run_git("add", ".")
    run_git("commit", "-m", "A release")
    write_study(skill=None, tasks=["T3_stochastic_volatility", "U1"])
    assert len(run_with_fake_attempts()) == 8
    for file in (SHIPPED_SKILL, f"{VOLATILITY_TASK}/prompt.md", "data/tasks/U1/prompt.md"):
        append_text(Path(file))
        assert len(run_with_fake_attempts()) == 4
    run_git("commit", "-am", "My edits")
    assert run_with_fake_attempts() == []
    append_text(Path(VOLATILITY_TASK, "prompt.md"))
    run_git("commit", "-am", "The next release")
    assert "changed the prompt, so" in capture_start_error()


@pytest.fixture
def format_1_scores(working_directory):
    """The scores of a study that release 9ff0a98 wrote, extracted with only its store."""
    with tarfile.open(FORMAT_1_STUDY_ARCHIVE) as archive:
        archive.extractall(working_directory, filter="data")
    return json.loads(PATHS.scores_file.read_text())


@pytest.mark.slow
@pytest.mark.ci
def test_format_1_study_stops_and_gives_full_report_with_partial(
    format_1_scores, working_directory, api
):
    study = StudyDriver(working_directory, api)
    files_before = read_file_tree("results/store/claude/attempts")
    message = study.run_workflow("all", expect_success=False)
    assert "Since 8 of this study's runs" in message
    assert "Traceback" not in message
    study.run_workflow("all", "--config", "partial=true")
    assert api.requests == []
    assert read_file_tree("results/store/claude/attempts") == files_before

    scores = study.read_result_json("scores/scores.json")
    page = study.read_file("results/analysis/report.html")
    assert scores["spent_usd"] == pytest.approx(format_1_scores["spent_usd"])
    for old, new in zip(format_1_scores["runs"], scores["runs"], strict=True):
        assert new["score"]["metrics"]["total"] == old["score"]["total"]
        assert new["run"]["attempt"]["cost_usd"] == old["run"]["attempt"]["cost_usd"]
    assert scores["design"]["prompts"]["U1"].endswith("Estimate the mean of sample 1.")
    assert "with the skill" in page
    assert "base64 -d" in page
    assert "no longer stored" not in page
    assert "without" in study.read_file("results/runs/U1/no_skill/rep1/model.py")
    provenance = study.read_result_json("analysis/provenance.json")
    assert provenance["run_keys"]["U1"]["no_skill"] in {
        scored["run"]["key"] for scored in format_1_scores["runs"]
    }
    assert "cannot_tell" in study.run_command("verdict")


@pytest.mark.slow
@pytest.mark.ci
def test_format_1_study_continues_after_upgrade_is_accepted(
    format_1_scores, working_directory, api, minimal_environment, require_program
):
    require_program("bwrap")
    append_text(Path("config.yaml"), f"cache_dir: {minimal_environment['cache_dir']}\n")
    study = StudyDriver(working_directory, api)
    files_before = read_file_tree("results/store/claude/attempts")
    assert len(study.run_and_list_paid_runs("all", "--config", "accept_upgrade=true")) == 8
    scores = study.read_result_json("scores/scores.json")
    assert (len(scores["runs"]), scores["recorded"]) == (8, False)
    assert scores["spent_usd"] > format_1_scores["spent_usd"]
    assert files_before.items() <= read_file_tree("results/store/claude/attempts").items()
    append_text(Path("SKILL.md"))
    assert (
        len(study.run_and_list_paid_runs("results/runs/T1_hierarchical/with_skill/rep0/run.json"))
        == 1
    )


def test_format_1_scores_are_archived_before_overwrite(format_1_scores):
    original = PATHS.scores_file.read_bytes()
    with pytest.raises(SystemExit):
        start_workflow()
    PATHS.scores_file.unlink()
    summaries.write_scores(start_workflow(partial=True)[0].plan, 2)
    session.handle_success(PATHS)
    assert len(load_record(Scores, PATHS.scores_file).runs) == 8
    assert len(run_with_fake_attempts(accept_upgrade=True)) == 8
    assert list(read_file_tree("results/store/claude/scores").values()) == [original]


def test_missing_format_1_scores_file_is_reported(format_1_scores):
    PATHS.scores_file.unlink()
    assert "results/scores/scores.json is missing" in capture_start_error(partial=True)


def test_unscored_format_1_runs_are_counted(format_1_scores, capsys):
    PATHS.scores_file.write_text(
        json.dumps(format_1_scores | {"runs": format_1_scores["runs"][:5]})
    )
    start_workflow(partial=True)
    assert "3 run(s), such as U1/no_skill/rep1, are not among" in capsys.readouterr().err


def test_truncated_format_1_run_is_reported_and_omitted(format_1_scores, capsys):
    path = Path("results", format_1_scores["runs"][0]["run"]["folder"], "transcript.jsonl")
    path.write_bytes(path.read_bytes()[:100])
    summaries.write_scores(start_workflow(partial=True)[0].plan, 2)
    scores = load_record(Scores, PATHS.scores_file)
    assert (len(scores.runs), len(scores.missing)) == (7, 1)
    assert f"{path}: truncated" in capsys.readouterr().err


def test_screen_target_is_not_stopped_by_format_1_upgrade(format_1_scores, monkeypatch):
    monkeypatch.setattr(session.screen, "is_screen_target", lambda: True)
    assert len(run_with_fake_attempts()) == 2
    monkeypatch.setattr(session.screen, "is_screen_target", lambda: False)
    assert "Since 8 of" in capture_start_error()
