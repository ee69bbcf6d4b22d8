"""A study's settings. The command line overrides `config.yaml`, which overrides the defaults."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    field_validator,
)

from skillbench.errors import UserError, format_suggestion
from skillbench.files import read_text
from skillbench.records import Settings, parse_yaml
from skillbench.skills.skill import is_plugin_or_skill
from skillbench.study.models import Price, resolve_model_alias
from skillbench.study.paths import StudyPaths
from skillbench.study.pins import POSTERIOR_PIN_FILE
from skillbench.tasks.task import NAME_PATTERN

DEFAULT_AGENT = "claude"
# The values of these keys contain names, which YAML must not convert to booleans or numbers.
VERBATIM_KEYS = ("conditions", "baseline", "tasks", "exclude_tasks", "confirm", "rehearsal")
MAX_RUN_COUNT = 20_000
DEFAULT_USER_REPLIES = 3
MAX_USER_REPLIES = 50
HOST_PATTERN = re.compile(r"((\*\.)?[\w-]+(\.[\w-]+)*|\[[\da-fA-F:]+\])(:\d{1,5})?", re.ASCII)
# The default tools of posterior tasks, as in the published PyMC benchmark, and of other tasks.
PUBLISHED_TOOLS = ("Bash", "Read", "Write", "Glob", "Grep")
GENERAL_TOOLS = (*PUBLISHED_TOOLS, "Edit")
SUPPORTED_TOOLS = (*GENERAL_TOOLS, "NotebookEdit", "Agent")


def _parse_null(value: Any) -> Any:
    """Return None if `value` is a string that spells null, and otherwise `value`."""
    # Snakemake passes the values of --config as strings.
    return None if isinstance(value, str) and value.lower() in ("", "null", "none", "~") else value


def _wrap_string_in_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _reject_boolean(value: Any) -> Any:
    """Return `value`. Raise `ValueError` for a boolean, which pydantic would take as 0 or 1."""
    if isinstance(value, bool):
        raise ValueError(f"should be a number, not {str(value).lower()}")
    return value


def _validate_path_setting(value: Any) -> Any:
    """Return `value` if it is None, a boolean, or one or more paths, or raise `ValueError`.

    A string that spells null is converted to None.
    """
    if value is None or isinstance(value, bool):
        return value
    entries = value if isinstance(value, list | tuple) else [value]
    if not entries or not all(isinstance(entry, str | Path) for entry in entries):
        raise ValueError("should be a path, or a list of paths")
    return _parse_null(value)


def list_setting_paths(value: bool | ResolvedPaths | None) -> tuple[Path, ...]:
    """Return the paths in the `value` of a `skill` setting. A boolean or None has none."""
    if isinstance(value, Path):
        return (value,)
    return value if isinstance(value, tuple) else ()


def split_task_entry(entry: str, study_root: Path) -> tuple[Path, str]:
    """Return the path in an entry of `tasks`, and the eval that follows a `#` in it, or ""."""
    path = study_root / os.path.expanduser(entry)  # noqa: PTH111
    for separator in re.finditer("#", entry) if not os.path.exists(path) else ():  # noqa: PTH110
        prefix = study_root / os.path.expanduser(entry[: separator.start()])  # noqa: PTH111
        if os.path.exists(prefix):  # noqa: PTH110
            return prefix, entry[separator.end() :]
    return path, ""


def _resolve_path(path: Path, info: ValidationInfo) -> Path:
    """Expand `~` in `path`, and join a relative one to the study's root, `info.context`."""
    return Path(info.context or "", os.path.expanduser(path))  # noqa: PTH111


ParseNull = BeforeValidator(_parse_null)
ValidatePaths = BeforeValidator(_validate_path_setting)
RejectBoolean = BeforeValidator(_reject_boolean)
ResolvedPath = Annotated[Path, AfterValidator(_resolve_path)]
ResolvedPaths = ResolvedPath | tuple[ResolvedPath, ...]
ModelId = Annotated[str, AfterValidator(resolve_model_alias)]
Effort = Literal["low", "medium", "high", "xhigh", "max"]
Delivery = Literal["invoked", "appended", "native"]
ArmName = Annotated[str, Field(pattern=f"^{NAME_PATTERN}$", max_length=60)]
PlantedEffect = Annotated[float, Field(ge=-1, le=1)]


class ArmSettings(Settings):
    """The settings of one arm, under `conditions`."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    skill: Annotated[
        bool | ResolvedPaths | None, Field(union_mode="left_to_right"), ValidatePaths
    ] = None
    """True selects the study's `skill`."""
    revision: str | None = None
    delivery: Delivery | None = None
    """None selects native for a plugin or several skills, and otherwise depends on the tasks."""
    control: str | None = None
    without: Annotated[tuple[str, ...], BeforeValidator(_wrap_string_in_list)] = ()
    placebo: bool = False
    description: Annotated[str, Field(min_length=1)] | None = None
    """Replaces the description in the skill's front matter."""
    model: ModelId | None = None
    effort: Effort | None = None


class RehearsalSettings(Settings):
    """The behaviour of the scripted model, under `rehearsal`."""

    effect: PlantedEffect | dict[str, PlantedEffect] = 0.6
    """One number for every arm that differs from its control, or a number for each arm."""
    trigger_rate: float = Field(0.7, ge=0, le=1)
    """The probability that the scripted model loads a natively delivered skill."""


class Config(Settings):
    """The top-level keys of `config.yaml`, which docs/configuration.md describes."""

    agent: Literal["rehearsal", "claude"] = "rehearsal"
    skill: Annotated[ResolvedPaths | None, ValidatePaths] = None
    tasks: Annotated[tuple[str, ...] | None, ParseNull] = None
    """None selects the first five shipped tasks."""
    exclude_tasks: Annotated[tuple[str, ...] | None, ParseNull] = None
    task_sample_size: Annotated[Annotated[int, RejectBoolean, Field(ge=1)] | None, ParseNull] = None
    reps: Annotated[int, RejectBoolean] = Field(3, ge=1)
    conditions: dict[ArmName, Annotated[ArmSettings, ParseNull]] = Field(
        default_factory=lambda: {"no_skill": ArmSettings(), "with_skill": ArmSettings()},
        min_length=2,
    )
    baseline: Annotated[str | None, ParseNull] = None

    model: ModelId = "claude-sonnet-5-6"
    effort: Effort = "medium"
    judge_model: Annotated[ModelId | None, ParseNull] = "claude-haiku-5-5"
    prices: dict[str, Price] = {}

    budget_usd: Annotated[float, RejectBoolean] = Field(40, ge=0)
    run_budget_usd: Annotated[float, RejectBoolean] = Field(2, gt=0)
    timeout_seconds: Annotated[float, RejectBoolean] = Field(600, gt=0)
    max_turns: Annotated[Annotated[int, Field(ge=1)] | None, ParseNull] = None
    max_user_replies: Annotated[
        Annotated[int, RejectBoolean, Field(ge=0, le=MAX_USER_REPLIES)] | None, ParseNull
    ] = None
    """None selects `DEFAULT_USER_REPLIES` for skill-creator's evals, and 0 for other tasks."""
    cpus: Annotated[int, RejectBoolean] = Field(1, ge=1)
    memory_gb: Annotated[float, RejectBoolean] = Field(8, ge=0.5)
    runs_at_once: Annotated[Annotated[int, Field(ge=1)] | None, ParseNull] = None
    api_retries: Annotated[int, RejectBoolean] = Field(10, ge=0)
    attempts: Annotated[int, RejectBoolean] = Field(3, ge=1)

    outcome: str = "quality"
    """Validated later, against the metrics of the tasks' graders."""
    alpha: float = Field(0.05, ge=0.001, le=0.2)
    margin: Annotated[Annotated[float, Field(gt=0)] | None, ParseNull] = None
    stop_early: bool = False
    adaptive_reps: bool = False
    """Whether to repeat only the tasks whose first scores differ between arms."""
    seed: Annotated[int, RejectBoolean] = Field(0, ge=0)
    partial: bool = False
    confirm: Annotated[Annotated[str, BeforeValidator(str)] | None, ParseNull] = None
    """A label that is hashed into the run keys, to get a new set of runs in every arm."""
    screen: bool = False
    """Whether to compare only the tasks on which the screen found headroom."""
    accept_gate: bool = False
    accept_upgrade: bool = False

    data_dir: Annotated[ResolvedPath | None, ParseNull] = None
    agent_env: Annotated[ResolvedPath | tuple[str, ...] | None, ParseNull] = None
    """A pin file, or packages to add to those that the tasks need."""
    tools: Annotated[tuple[str, ...] | None, ParseNull] = None
    cache_dir: ResolvedPath = Field(Path(".cache"), validate_default=True)
    sandbox: Literal["bubblewrap", "none"] = "bubblewrap"
    container_engine: Annotated[Literal["podman", "docker"] | None, ParseNull] = None
    """None selects the first that works."""
    allowed_hosts: Annotated[tuple[str, ...] | None, ParseNull] = None
    """The hosts, besides package indexes, that a task with a network may reach."""
    rehearsal: RehearsalSettings = Field(default_factory=lambda: RehearsalSettings())

    @field_validator("tasks", "exclude_tasks", "tools", "allowed_hosts", mode="before")
    @classmethod
    def _split_string(cls, value: Any, info: ValidationInfo) -> Any:
        """Split a string `value` at commas and whitespace, unless it is an existing path."""
        if not isinstance(_parse_null(value), str):
            return value
        path, selector = split_task_entry(value, Path(info.context or ""))
        is_path = os.path.exists(path) and not re.search("[#,]", selector)  # noqa: PTH110
        return [value] if is_path else value.replace(",", " ").split()

    @field_validator("tools")
    @classmethod
    def _validate_tools(cls, tools: tuple[str, ...] | None) -> tuple[str, ...] | None:
        """Return `tools` in the order of `SUPPORTED_TOOLS`, without duplicates. None is unchanged.

        Raise `ValueError` if it is empty or has an unsupported tool.
        """
        if tools is None:
            return None
        if not tools:
            raise ValueError("the list is empty.")
        for tool in tools:
            if tool.lower().startswith(("web", "mcp")):
                raise ValueError(
                    f"{tool} needs the network, which a run does not have: it could fetch the "
                    "skill or the answers, and runs would not be reproducible."
                )
            if tool not in SUPPORTED_TOOLS:
                raise ValueError(
                    f'unknown tool "{tool}". {format_suggestion(tool, SUPPORTED_TOOLS)}'
                )
        return tuple(tool for tool in SUPPORTED_TOOLS if tool in tools)

    @field_validator("allowed_hosts")
    @classmethod
    def _validate_hosts(cls, hosts: tuple[str, ...] | None) -> tuple[str, ...] | None:
        """Return `hosts` sorted, in lower case and without default ports. None is unchanged.

        Raise `ValueError` for an entry that is not `host`, `host:port` or `*.domain`.
        """
        for host in hosts or ():
            if not HOST_PATTERN.fullmatch(host):
                raise ValueError(
                    f'"{host}" is not a host, such as example.org, localhost:81 or *.example.org.'
                )
        return hosts and tuple(sorted({re.sub(":(80|443)$", "", host.lower()) for host in hosts}))

    @field_validator("agent_env", mode="before")
    @classmethod
    def _validate_packages(cls, value: Any) -> Any:
        """Return the `agent_env` setting `value` unchanged.

        Raise `ValueError` if it is a list with an item that is not a requirement, such as a pip
        option.
        """
        for package in value if isinstance(value, list) else ():
            if not re.fullmatch(r"[A-Za-z0-9][^\n]*", str(package)):
                raise ValueError(f"{package!r} is not a package, such as pandas or pandas>=2.")
        return value

    @property
    def is_rehearsal(self) -> bool:
        """Whether a scripted model answers in place of the paid API."""
        return self.agent == "rehearsal"

    @property
    def agent_name(self) -> str:
        """The agent that runs the tasks, in a rehearsal too."""
        return DEFAULT_AGENT if self.is_rehearsal else self.agent

    def list_private_paths(self, paths: StudyPaths) -> tuple[Path, ...]:
        """Return the paths of the study's files and tasks, which no arm's skill may include."""
        private_paths = [
            paths.config_file,
            paths.review_file,
            paths.results_directory,
            paths.root / "data",
            paths.pins_directory,
            self.cache_dir,
        ]
        if self.data_dir is not None:
            private_paths.append(self.data_dir)
        for entry in self.tasks or ():
            path, _ = split_task_entry(entry, paths.root)
            # A skill or a plugin in `tasks` selects its evals, which are answer keys anyway.
            if not (is_plugin_or_skill(path) or (path / "evals/evals.json").exists()):
                private_paths.append(path)
        return tuple(private_paths)

    @property
    def skill_paths(self) -> list[Path]:
        """Every path in the `skill` settings of the study and of its arms."""
        values = (self.skill, *(arm.skill for arm in self.conditions.values()))
        return [path for value in values for path in list_setting_paths(value)]

    @property
    def pin_file(self) -> Path:
        """The agent environment's pin file. Valid only in a plan, since it depends on the tasks."""
        return self.agent_env if isinstance(self.agent_env, Path) else POSTERIOR_PIN_FILE


def load_config(paths: StudyPaths, overrides: Mapping[str, Any] | None = None) -> Config:
    """Load the study's `config.yaml`, if it exists, and apply the command line's `overrides`.

    An override replaces a top-level key's entire value, so two sets of arms are never merged.
    Raise `UserError` if either source is invalid.
    """
    file_settings = _read_settings(paths.config_file) if paths.config_file.exists() else {}
    # The file is validated alone first, so that an error names the correct source.
    Config.from_mapping(file_settings, paths.config_file, paths.root)
    return Config.from_mapping({**file_settings, **(overrides or {})}, "--config", paths.root)


def _read_settings(path: Path) -> dict[str, Any]:
    """Return the mapping in the config file `path`.

    Raise `UserError` if it has no settings, or leaves a `skill` or `tasks` blank.
    """
    import yaml

    text = read_text(path)
    settings = parse_yaml(text, path)
    if settings is None:
        raise UserError(
            f"{path}: has no settings. Set `skill` and `tasks`, or delete it and run "
            "`skillbench init`."
        )
    if not isinstance(settings, dict):
        raise UserError(f"{path}: expected lines of the form `key: value`.")
    # This loader tells a blank value from an explicit null.
    reject_blank_settings(yaml.load(text, yaml.BaseLoader), path)
    verbatim_settings = _parse_yaml_verbatim(text)
    return settings | {key: verbatim_settings[key] for key in VERBATIM_KEYS if key in settings}


def reject_blank_settings(settings: Mapping[str, Any], source: str | Path) -> None:
    """Raise `UserError` if `settings`, from `source`, has "" or None for `tasks` or any `skill`.

    The default would silently measure something else. Null must still be the string "null".
    """
    arms = settings.get("conditions")
    values = {key: settings[key] for key in ("skill", "tasks") if key in settings}
    for name, arm in arms.items() if isinstance(arms, dict) else ():
        if isinstance(arm, dict) and "skill" in arm:
            values[f"conditions.{name}.skill"] = arm["skill"]
    for key, value in values.items():
        if value in ("", None):
            raise UserError(f"{source}: {key} is empty. Give a path, or null for the default.")


def _parse_yaml_verbatim(text: str) -> Any:
    """Parse the YAML `text`, keeping every scalar except null as a string.

    The default loader reads an arm named `no` as false, and the revision `1.10` as 1.1.
    """
    import yaml

    class VerbatimLoader(yaml.SafeLoader):
        """A loader whose only implicit tags are null and the merge key."""

        yaml_implicit_resolvers = {
            first_character: [
                (tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))
            ]
            for first_character, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
        }

    return yaml.load(text, VerbatimLoader)
