"""The settings of a Harbor task: `task.toml`, or the front matter of BenchFlow's `task.md`."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import AliasChoices, BaseModel, BeforeValidator, ConfigDict, Field

MEGABYTES_BY_UNIT = {"K": 1 / 1024, "M": 1, "G": 1024, "T": 1024**2}
# `${NAME}` or `${NAME:-default}`.
HOST_VARIABLE = re.compile(r"\$\{(\w+)(?::?-([^}]*))?\}")

type NetworkMode = Literal["public", "no-network", "allowlist"]


def _parse_megabytes(value: Any) -> Any:
    """Convert a size such as "4G" or "512MiB" to megabytes. Return any other `value` unchanged."""
    if isinstance(value, str) and (match := re.fullmatch(r"([\d.]+) ?([KMGT])I?B?", value.upper())):
        return round(float(match[1]) * MEGABYTES_BY_UNIT[match[2]])
    return value


Megabytes = Annotated[Annotated[int, Field(gt=0)] | None, BeforeValidator(_parse_megabytes)]
PositiveNumber = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class _Section(BaseModel):
    """A table of the settings. Unknown keys are ignored, as Harbor ignores them."""

    model_config = ConfigDict(coerce_numbers_to_str=True, defer_build=True)

    env: dict[str, str] = {}
    user: str | None = None
    network_mode: NetworkMode | None = None
    allowed_hosts: tuple[str, ...] | None = None


class AgentSection(_Section):
    """`[agent]`."""

    timeout_sec: PositiveNumber | None = None


class VerifierSection(_Section):
    """`[verifier]`."""

    timeout_sec: PositiveNumber = 600
    type: str = "test-script"
    environment_mode: str | None = None
    environment: Any = Field(None, validation_alias=AliasChoices("environment", "sandbox"))


class EnvironmentSection(_Section):
    """`[environment]`, which BenchFlow calls `sandbox`."""

    build_timeout_sec: PositiveNumber = 600
    docker_image: str | None = None
    os: str = "linux"
    workdir: Annotated[str, Field(pattern="^/")] | None = None
    cpus: PositiveNumber | None = None
    memory_mb: Megabytes = Field(None, validation_alias=AliasChoices("memory_mb", "memory"))
    storage_mb: Megabytes = Field(None, validation_alias=AliasChoices("storage_mb", "storage"))
    allow_internet: bool = True
    gpus: int | None = None
    tpu: Any = None
    mcp_servers: Any = None
    healthcheck: Any = None


class HarborSettings(BaseModel):
    """All of a task's settings."""

    model_config = ConfigDict(defer_build=True)

    agent: AgentSection = Field(default_factory=lambda: AgentSection())
    verifier: VerifierSection = Field(default_factory=lambda: VerifierSection())
    environment: EnvironmentSection = Field(
        default_factory=lambda: EnvironmentSection.model_validate({}),
        validation_alias=AliasChoices("environment", "sandbox"),
    )
    solution: AgentSection = Field(
        default_factory=lambda: AgentSection(), validation_alias=AliasChoices("solution", "oracle")
    )
    steps: Any = None
    scenes: Any = None
    user: Any = None

    def generate_unsupported_needs(self) -> Iterator[str]:
        """Yield a noun phrase for each thing that the task needs and skillbench lacks."""
        environment = self.environment
        verifier = self.verifier
        needs = {
            "a GPU": environment.gpus,
            "a TPU": environment.tpu,
            "MCP servers": environment.mcp_servers,
            "a service that a health check waits for": environment.healthcheck,
            f"the operating system {environment.os}": environment.os.lower() != "linux",
            "several steps": self.steps,
            "several agents or a simulated user": self.scenes or self.user,
            "a separate container for its tests": verifier.environment_mode == "separate"
            or verifier.environment,
            f"a verifier of the type {verifier.type}": verifier.type != "test-script",
        }
        yield from (need for need, is_needed in needs.items() if is_needed)
        for section in (environment, verifier, self.solution):
            yield from generate_host_variable_needs(section.env)


def generate_host_variable_needs(variables: dict[str, str]) -> Iterator[str]:
    """Yield a noun phrase for each host variable without a default that `variables` refer to."""
    for value in variables.values():
        for match in HOST_VARIABLE.finditer(value):
            if match[2] is None:
                yield f"this machine's ${match[1]}"


def apply_variable_defaults(variables: dict[str, str]) -> dict[str, str]:
    """Replace each reference to a host variable in `variables` with its default.

    The host's own values are never read: they may be secrets, and would reach the model.
    """
    return {
        name: HOST_VARIABLE.sub(lambda match: match[2] or "", value)
        for name, value in variables.items()
    }
