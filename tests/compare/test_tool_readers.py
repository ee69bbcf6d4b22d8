"""The readers for the output of other evaluation tools.

The files in `results/` were written by Harbor 0.26.0, Claude Code 2.1.358 and promptfoo 0.121.20,
running scripted agents. Paths and large fields were then removed, and Harbor's files merged.
"""

import json
import shutil
from pathlib import Path

import pytest

from skillbench.cli.main import main
from skillbench.compare.arms import ColumnNames
from skillbench.compare.readers.detection import read_arms

RESULTS_DIRECTORY = Path(__file__).parent / "results"
PLUGIN_EVAL_PATH = RESULTS_DIRECTORY / "plugin_eval.json"
PROMPTFOO_PATH = RESULTS_DIRECTORY / "promptfoo.json"
SMALL_ARM = "scripted__a/small"
LARGE_ARM = "scripted__a/large"


def read_scores(path, *arm_names, **columns):
    return [arm.scores for arm in read_arms(path, ColumnNames(**columns), arm_names)]


def write_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))
    return path


def write_harbor_job(directory, model=None, edit_trial=lambda trial: None):
    """Write the recorded job to `directory` and return it, with only `model` if that is set."""
    for name, content in json.loads((RESULTS_DIRECTORY / "harbor_job.json").read_text()).items():
        if name == "result.json":
            write_json(directory / name, content | {"n_total_trials": 6 if model else 12})
        elif model in (None, content["config"]["agent"]["model_name"]):
            edit_trial(content)
            write_json(directory / name, content)
    return directory


HARBOR_SCORES = {"greet": [1], "slow": [0], "crash": [0]}
# Harbor itself gave the overloaded trial a reward of 0.
HARBOR_SCORES |= {"overloaded": [None], "unbuilt": [None], "untested": [None]}


def test_harbor_reader_scores_agent_errors_and_marks_other_errors_missing(tmp_path, run_compare):
    assert read_scores(write_harbor_job(tmp_path), SMALL_ARM, LARGE_ARM) == [
        HARBOR_SCORES,
        HARBOR_SCORES,
    ]
    assert read_scores(tmp_path / "result.json", SMALL_ARM) == [HARBOR_SCORES]
    result = run_compare("--table", tmp_path, "--a", SMALL_ARM, "--b", LARGE_ARM)
    assert (result["n_tasks"], result["missing"]) == (3, {"a": 3, "b": 3})
    assert "ApiOverloadedError" in result["notes"][0]
    assert LARGE_ARM in run_compare("--a", tmp_path, "--aa", exit_code=2)["refuse_reason"]


def test_compare_reads_rewards_and_costs_of_two_harbor_jobs(tmp_path, run_compare):
    flags = [
        "--a",
        write_harbor_job(tmp_path / "a", "a/small"),
        "--b",
        write_harbor_job(tmp_path / "b", "a/large"),
    ]
    assert run_compare(*flags)["rate_b"] == pytest.approx(1 / 3)
    result = run_compare(*flags, "--score", "agent_result.cost_usd")
    assert (result["rate_b"], result["lower_is_better"]) == (0.25, True)


def test_unfinished_harbor_trials_are_missing(tmp_path, run_compare):
    job_a = write_harbor_job(tmp_path / "a", "a/small")
    job_b = write_harbor_job(tmp_path / "b", "a/large")
    next(job_b.glob("crash*/result.json")).unlink()
    assert run_compare("--a", job_a, "--b", job_b)["missing"] == {"a": 3, "b": 4}
    assert run_compare("--a", job_b, "--b", job_a)["missing"] == {"a": 4, "b": 3}
    write_json(job_b / "config.json", {"n_attempts": 2})
    assert run_compare("--a", job_a, "--b", job_b)["missing"] == {"a": 3, "b": 10}


def test_harbor_reader_rejects_duplicate_trial(tmp_path, run_compare):
    shutil.copytree(next(write_harbor_job(tmp_path, "a/small").glob("greet*")), tmp_path / "copy")
    assert "duplicate trial" in run_compare("--a", tmp_path, "--aa", exit_code=2)["refuse_reason"]


def test_harbor_agents_differing_only_in_skills_are_distinct_arms(tmp_path):
    def edit_trial(trial):
        agent = trial["config"]["agent"]
        agent["skills"] = ["greet"] if agent.pop("model_name") == "a/large" else []
        trial["agent_info"]["model_info"] = None

    arm_names = "scripted skills=[]", 'scripted skills=["greet"]'
    assert read_scores(write_harbor_job(tmp_path, edit_trial=edit_trial), *arm_names) == [
        HARBOR_SCORES,
        HARBOR_SCORES,
    ]


def test_harbor_reader_handles_named_rewards_steps_and_unverified_failures(tmp_path, run_compare):
    def edit_trial(trial):
        trial["verifier_result"] = {"rewards": {"right": 0.5, "tidy": 1}}
        if trial["task_name"] == "crash":
            trial["verifier_result"] = None
        trial["step_results"] = [{"exception_info": trial.pop("exception_info")}]

    write_harbor_job(tmp_path, "a/small", edit_trial)
    assert "'right', 'tidy'" in run_compare("--a", tmp_path, "--aa", exit_code=2)["refuse_reason"]
    assert read_scores(tmp_path, score="right") == [HARBOR_SCORES | {"greet": [0.5], "slow": [0.5]}]


def test_plugin_eval_reader_scores_agent_errors_and_marks_other_errors_missing(run_compare):
    agent_failures = {case: [0] for case in ("overflow", "refusal", "timeout", "turns")}
    assert read_scores(PLUGIN_EVAL_PATH, "without", "with") == [
        agent_failures | {"api_error": [0], "judged": [None], "plain": [0, 0]},
        agent_failures | {"api_error": [None], "judged": [None], "plain": [1, 1]},
    ]
    assert run_compare("--table", PLUGIN_EVAL_PATH, "--a", "without", "--b", "with")["delta"] == 0.2
    [costs] = read_scores(PLUGIN_EVAL_PATH, "with", score="costUsd")
    assert (costs["timeout"], costs["turns"]) == ([None], [0.03386])


def test_plugin_eval_default_arm_is_with(run_compare):
    result = run_compare("--a", PLUGIN_EVAL_PATH, "--aa")
    assert (result["rate_a"], result["not_compared"]) == (0.2, {"without": 8})


def test_partial_plugin_eval_has_missing_runs(tmp_path, run_compare):
    content = json.loads(PLUGIN_EVAL_PATH.read_text()) | {"partial": True}
    content["cases"][-1]["arms"].pop("without")
    content["cases"][-2]["arms"]["with"][0]["skippedPaidGraders"] = True
    result = run_compare(
        "--table", write_json(tmp_path / "cut.json", content), "--a", "without", "--b", "with"
    )
    assert result["missing"] == {"a": 2, "b": 3}


def test_promptfoo_reader_groups_reps_by_test_and_marks_errors_missing(tmp_path, run_compare):
    # The provider failed on Cy, and the grader on Di.
    expected = {'first {"name": "Al"}': [0, 0], '{"name": "Bo"}': [0.5, 0.5]}
    expected |= {'{"name": "Cy"}': [None, None], '{"name": "Di"}': [None, None]}
    assert read_scores(PROMPTFOO_PATH, "flaky: plain") == [expected]
    rows = json.loads(PROMPTFOO_PATH.read_text())["results"]["results"]
    (tmp_path / "out.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert read_scores(tmp_path / "out.jsonl", "flaky: plain") == [expected]
    result = run_compare(
        "--table", PROMPTFOO_PATH, "--a", "echo: plain", "--b", "echo: skill", "--score", "success"
    )
    assert (result["n_tasks"], result["delta"]) == (3, 1)
    assert result["not_compared"] == {"flaky: plain": 8, "flaky: skill": 8}


def test_promptfoo_arm_names_use_varying_labels(tmp_path):
    content = json.loads(PROMPTFOO_PATH.read_text())
    rows = content["results"]["results"]
    rows[:] = [row for row in rows if row["provider"]["id"] == "echo"]
    assert len(read_scores(write_json(tmp_path / "a.json", content), "plain", "skill")) == 2
    for row in rows:
        row["prompt"]["label"] = "same"
    first, second = read_scores(
        write_json(tmp_path / "a.json", content), "echo promptIdx=0", "echo promptIdx=1"
    )
    assert (first['{"name": "Cy"}'], second['{"name": "Cy"}']) == ([0, 0], [1, 1])


@pytest.mark.parametrize("path", [PLUGIN_EVAL_PATH, PROMPTFOO_PATH])
def test_unexpected_structure_gives_one_line_error(tmp_path, run_compare, path):
    (tmp_path / "a.json").write_text(path.read_text().replace('"score"', '"points"'))
    assert (
        "'score'" in run_compare("--a", tmp_path / "a.json", "--aa", exit_code=2)["refuse_reason"]
    )


def test_harbor_reader_rejects_directory_that_is_not_job(tmp_path, run_compare):
    write_harbor_job(tmp_path / "jobs/one")
    assert (
        "not a Harbor job"
        in run_compare("--a", tmp_path / "jobs", "--aa", exit_code=2)["refuse_reason"]
    )


def build_exception(output="", error_type="NonZeroAgentExitCodeError", command="agent", **fields):
    """Return a trial's `exception_info`, with the message that Harbor 0.32.0 gives a command."""
    message = f"Command failed (exit 1): {command}\nstdout: {output}\nstderr: None"
    return {"exception_info": {"exception_type": error_type, "exception_message": message} | fields}


VALID_POLICY = {"has_valid_reward": True}
NO_RESULTS = dict.fromkeys(("agent_execution", "agent_result", "verifier_result"))


@pytest.mark.parametrize(
    ("fields", "expected_score"),
    [
        (build_exception("HTTP 402 Payment Required", policy=VALID_POLICY), None),
        (build_exception("Error code: 429 - insufficient_quota"), None),
        (build_exception("Your credit balance is too low"), None),
        (build_exception("context_length = 512\nCredit balance is too low"), None),
        (build_exception("E: Unable to locate package", policy=VALID_POLICY) | NO_RESULTS, None),
        (build_exception(policy={"has_valid_reward": False}), None),
        (build_exception(error_type="AgentTimeoutError", policy={"has_valid_reward": False}), None),
        (build_exception(error_type="RuntimeError"), None),
        (build_exception(error_type="RuntimeError", policy=VALID_POLICY) | NO_RESULTS, None),
        (build_exception(error_type="RuntimeError", policy=VALID_POLICY), 0),
        (build_exception("API Error", "ApiError", policy_override=VALID_POLICY), 0),
        (build_exception("Segmentation fault at line 402 of rate_limiter.py"), 0),
        (build_exception("Killed", command="agent 'Reply with HTTP 402 Payment Required'"), 0),
        (build_exception("API Error: 400 prompt is too long"), 0),
        (build_exception("Killed") | {"verifier_result": None}, 0),
        (build_exception("HTTP 429", "AgentTimeoutError"), 0),
    ],
)
def test_harbor_trial_is_missing_only_for_infrastructure_error(tmp_path, fields, expected_score):
    write_harbor_job(tmp_path, "a/small", lambda trial: trial.update(fields))
    assert read_scores(tmp_path)[0]["crash"] == [expected_score]


def test_compare_names_settings_that_differ_between_harbor_jobs(tmp_path, run_compare, capsys):
    def edit_trial(trial):
        trial["source"] = "other"
        trial["config"] |= {"timeout_multiplier": 4.0, "job_id": "b", "trials_dir": "b"}
        trial["config"]["agent"] |= {"n_concurrent": 8, "env": {"GATEWAY": "dummy-secret"}}
        trial["config"]["agent"]["kwargs"] = {"api_key": "dummy-secret", "max_tokens": 9}
        if trial["task_name"] == "greet":
            trial["task_checksum"] = "0"

    job_a = write_harbor_job(tmp_path / "a", "a/small")
    job_b = write_harbor_job(tmp_path / "b", "a/large", edit_trial)
    differences = run_compare("--a", job_a, "--b", job_b)["differences"]
    assert {entry["setting"]: (entry["b"], entry["n_tasks"]) for entry in differences} == {
        "model": (["a/large"], 6),
        "dataset": (["other"], 6),
        "timeout_multiplier": (["4"], 6),
        "task_checksum": (["0"], 1),
        "agent.env.GATEWAY": (["(hidden)"], 6),
        "agent.kwargs.api_key": (["(hidden)"], 6),
        "agent.kwargs.max_tokens": (["9"], 6),
    }
    main(["compare", "--a", str(job_a), "--b", str(job_b)])
    text_before_table = capsys.readouterr().out.partition("\n|")[0]
    assert "- `model`, on 6 tasks: `a/small` in A; `a/large` in B" in text_before_table
    copy_of_a = write_harbor_job(tmp_path / "c", "a/small")
    assert run_compare("--a", job_a, "--b", copy_of_a)["differences"] == []


def test_plugin_eval_names_changed_settings_and_refuses_changed_prompt(tmp_path, run_compare):
    content = json.loads(PLUGIN_EVAL_PATH.read_text())
    content["cases"][0]["timeoutSeconds"] = 900
    flags = ["--a", PLUGIN_EVAL_PATH, "--b", write_json(tmp_path / "b.json", content)]
    assert run_compare(*flags)["differences"] == [
        {"setting": "timeoutSeconds", "a": ["300"], "b": ["900"], "n_tasks": 1}
    ]
    content["cases"][0]["promptMarkdown"] = "Another question."
    write_json(tmp_path / "b.json", content)
    assert "'Another question.'" in run_compare(*flags, exit_code=2)["refuse_reason"]


def write_promptfoo_output(path, edit_row=lambda row: None):
    """Write the first provider and prompt of the recorded output to `path`, and return it."""
    content = json.loads(PROMPTFOO_PATH.read_text())
    rows = content["results"]["results"]
    rows[:] = [row for row in rows if row["promptIdx"] == 0]
    for row in rows:
        edit_row(row)
    return write_json(path, content)


PYTHON_PREFIX = "Error running Python script: "
JAVASCRIPT_PREFIX = "Custom function threw error: "


# The reasons are abbreviated from those of promptfoo 0.126.0.
@pytest.mark.parametrize(
    ("reason", "works_on_other_replies", "expected_score"),
    [
        (f"{PYTHON_PREFIX}ModuleNotFoundError: No module named 'helper'", False, None),
        (f"Python code execution failed: {PYTHON_PREFIX}NameError: name 'x'", False, None),
        (f"{PYTHON_PREFIX}openai.RateLimitError: Error code: 429", True, None),
        (f"{JAVASCRIPT_PREFIX}Cannot find module 'helper'", False, None),
        ("Invalid regex pattern: Invalid regular expression: /(/", False, None),
        (f"{PYTHON_PREFIX}KeyError: 'total'", False, None),
        (f"{PYTHON_PREFIX}KeyError: 'total'", True, 0),
        (f"{PYTHON_PREFIX}AssertionError: wrong answer", False, 0),
        (f"{PYTHON_PREFIX}json.decoder.JSONDecodeError: Expecting value", False, 0),
        (f"{JAVASCRIPT_PREFIX}Unexpected token 's'\n    at JSON.parse (<anonymous>)", False, 0),
        (f'Expected output to contain "{PYTHON_PREFIX}"', False, 0),
    ],
)
def test_promptfoo_assertion_that_raised_is_missing_unless_reply_caused_it(
    tmp_path, reason, works_on_other_replies, expected_score
):
    def edit_row(row):
        if row["vars"]["name"] == "Al" or not works_on_other_replies:
            row["gradingResult"]["componentResults"][0]["reason"] = reason

    [scores] = read_scores(write_promptfoo_output(tmp_path / "a.json", edit_row))
    assert scores['first {"name": "Al"}'] == [expected_score] * 2


def test_promptfoo_replayed_replies_are_missing(tmp_path, run_compare):
    path_a = write_promptfoo_output(tmp_path / "a.json")
    path_b = write_promptfoo_output(
        tmp_path / "b.json", lambda row: row["response"].update(cached=True)
    )
    assert "--no-cache" in run_compare("--a", path_a, "--b", path_b, exit_code=2)["refuse_reason"]


def test_compare_names_settings_that_differ_between_promptfoo_outputs(tmp_path, run_compare):
    def write_output(name, rendered_prompt, expected_text):
        def edit_row(row):
            row["testCase"]["vars"]["question"] = "file://question.txt"
            row["testCase"]["assert"][0]["value"] = expected_text
            row["prompt"]["raw"] = rendered_prompt
            row["provider"]["id"] = name

        return write_promptfoo_output(tmp_path / f"{name}.json", edit_row)

    result = run_compare("--a", write_output("a", "2+2", "4"), "--b", write_output("b", "3+3", "6"))
    settings = [entry["setting"] for entry in result["differences"]]
    assert settings == ["provider", "assert", "prompt.rendered"]
