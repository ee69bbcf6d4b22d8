"""Read a Harbor job's directory."""

import re
from collections import ChainMap
from pathlib import Path

from skillbench.compare.arms import ColumnNames, InputRun, RunContext, RunSource
from skillbench.compare.quoting import quote_names
from skillbench.compare.readers.failures import get_infrastructure_error
from skillbench.compare.readers.json_records import (
    JsonObject,
    apply_column_overrides,
    check_unique_names,
    disambiguate_names,
    get_field,
    load_json,
    omit_keys,
)
from skillbench.errors import UserError

# Harbor gives this type to any failed command that its own patterns do not match.
UNCLASSIFIED_ERROR_TYPE = "NonZeroAgentExitCodeError"
AGENT_ERROR_TYPES = {
    *("AgentTimeoutError", "AgentSafetyRefusalError", "ContentPolicyViolationError"),
    *("ContextWindowExceededError", "ContextLengthExceededError"),
    *("OutputTokenExceededError", "OutputLengthExceededError"),
}
# A bare number or word is not enough, because the output also holds the agent's own text.
API_ERROR_PATTERN = (
    r"\b(HTTP(/[\d.]+)?|status([ _]?code)?|error code)\W{1,4}(40[123]|429|50[0234]|529)\b"
    r"|payment required|too many requests|\bAPI Error\b|insufficient[ _](credit|quota|balance)"
    r"|out of (credit|extra usage)|(no|requires more) credits|credit balance is too low"
    r"|exceeded your current quota|quota exceeded|RESOURCE_EXHAUSTED|hit your (\w+ )?limit"
    r"|usage limit (reached|exceeded)|rate.?limit(_?error| reached| exceeded)|overloaded_error"
    r"|(authentication|billing)_?error|(invalid|incorrect|missing)[ _](x-)?api[ _-]key"
    r"|not logged in|APIConnectionError|could not resolve host"
)
# A trial that failed while installing its agent has none of these.
AGENT_START_FIELDS = ("agent_execution", "agent_result", "verifier_result")
# These identify a trial, or decide only its scheduling and logs.
IGNORED_CONFIG_KEYS = ("task", "trial_name", "trials_dir", "job_id", "source_trial", "artifacts")
IGNORED_AGENT_KEYS = ("n_concurrent", "concurrency_group", "include_logs", "exclude_logs")


def read_harbor_job(job_directory: Path, columns: ColumnNames) -> RunSource:
    """Read one run from each trial of a Harbor job. An arm is an agent with its model.

    `columns` names trial fields that override the task, arm, rep and score. Raise UserError for a
    directory that is not a job, a duplicate trial, or several rewards of which none is named
    "reward" or selected by `columns.score`.
    """
    trials_by_directory = {
        path.parent.name: load_json(path) for path in sorted(job_directory.glob("*/result.json"))
    }
    trials = trials_by_directory.values()
    if not trials or any("trial_name" not in trial for trial in trials):
        raise UserError(
            f"{job_directory}: not a Harbor job, which has a result.json in each trial directory."
        )
    reward_names = {
        name for trial in trials for name in get_field(trial, "verifier_result.rewards") or {}
    }
    if not columns.score and "reward" not in reward_names and len(reward_names) > 1:
        raise UserError(
            f"{job_directory}: select one of its rewards with --score: {quote_names(reward_names)}."
        )
    default_reward_name = min(reward_names, key=lambda name: name != "reward", default="reward")
    reward_name = columns.score or default_reward_name
    tasks = disambiguate_names(
        [(trial["task_name"], {"source": trial.get("source")}) for trial in trials]
    )
    arms = disambiguate_names(
        [(_get_agent_name(trial), get_field(trial, "config.agent") or {}) for trial in trials]
    )
    records = []
    for (directory, trial), task, arm in zip(trials_by_directory.items(), tasks, arms, strict=True):
        steps = [trial, *(trial.get("step_results") or [])]
        failed_steps = [step for step in steps if step.get("exception_info")]
        # An agent whose failure left nothing to verify gets a reward of 0.
        default_rewards = dict.fromkeys(reward_names or ["reward"], 0) if failed_steps else {}
        rewards = get_field(trial, "verifier_result.rewards") or default_rewards
        has_started = any(step.get(name) for step in steps for name in AGENT_START_FIELDS)
        errors = (_find_infrastructure_error(step, has_started) for step in failed_steps)
        run = InputRun(
            f"trial {directory!r}",
            task,
            arm,
            None,
            rewards.get(reward_name),
            next(filter(None, errors), ""),
            context=RunContext(settings=_get_settings(trial)),
        )
        records.append((run, trial | (trial.get("agent_result") or {}) | rewards))
    check_unique_names(job_directory, "trial", [trial["trial_name"] for trial in trials])
    job_paths = [*job_directory.glob("config.json"), *job_directory.glob("result.json")]
    job_metadata = ChainMap(*map(load_json, job_paths))
    is_interrupted = job_metadata.get("n_total_trials", 0) > len(trials)
    return RunSource(
        job_directory,
        list(apply_column_overrides(job_directory, records, columns)),
        allows_graded=True,
        interrupted_rep_count=job_metadata.get("n_attempts", 1) if is_interrupted else 0,
    )


def _get_agent_name(trial: JsonObject) -> str:
    """Return "agent__model" for a Harbor trial, or the agent's name if it has no model."""
    names = trial["agent_info"]["name"], get_field(trial, "agent_info.model_info.name")
    return "__".join(filter(None, names))


def _find_infrastructure_error(step: JsonObject, has_started: bool) -> str:
    """Return why the exception of `step`, a trial or one of its steps, invalidates the reward.

    Return "" if it is the agent's own failure. `has_started` is whether the trial's agent ran.
    """
    exception = step["exception_info"]
    error_type: str = exception["exception_type"]
    is_reward_valid = get_field(exception, "policy.has_valid_reward")
    has_reward = bool(get_field(step, "verifier_result.rewards"))
    if is_reward_valid is False:
        return error_type
    if error_type in AGENT_ERROR_TYPES:
        return ""
    if has_reward and get_field(exception, "policy_override.has_valid_reward"):
        return ""
    # Harbor's policy accepts every unknown type, even that of an error that prevented a reward.
    if error_type != UNCLASSIFIED_ERROR_TYPE and not (is_reward_valid and has_reward):
        return error_type
    if not has_started:
        return f"{error_type} before the agent started"
    # The message starts with the command, which holds the task's instruction.
    output = (exception.get("exception_message") or "").split("\nstdout: ", 1)[-1]
    matches = list(re.finditer(API_ERROR_PATTERN, output, re.IGNORECASE))
    # The last error ended the run. Any earlier text may be the agent's own.
    if matches and get_infrastructure_error(output[matches[-1].start() :]):
        return f"{error_type}: {matches[-1][0]}"
    return ""


def _get_settings(trial: JsonObject) -> JsonObject:
    """Return the fields of `trial` that could affect its reward."""
    config = omit_keys(trial.get("config"), *IGNORED_CONFIG_KEYS)
    agent_info = trial["agent_info"]
    agent = {"name": agent_info["name"], "version": agent_info.get("version")}
    agent_config = omit_keys(config.pop("agent", None), "name", *IGNORED_AGENT_KEYS)
    model = agent_config.pop("model_name", None) or get_field(agent_info, "model_info.name")
    return {
        "model": model,
        "agent": agent | agent_config,
        "dataset": trial.get("source"),
        "task_checksum": trial.get("task_checksum"),
        **config,
    }
